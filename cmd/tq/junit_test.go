package main

import (
	"encoding/xml"
	"path/filepath"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

func TestDamagedReportsGiveWellFormedJUnit(t *testing.T) {
	t.Parallel()
	p := tqtest.New(t, map[string]string{
		"raw":       "<testsuite><testcase name=\"loud\"><failure>\x1b[31mred\x1b[0m \x00\x07 &lt;b&gt;</failure><system-out>\x01</system-out></testcase></testsuite>",
		"cut":       `<testsuite><testcase name="first"/><testcase name="sec`,
		"WORKSPACE": `[step(name, cmd = "cp %s %s.xml; cat raw; exit 1" % (name, name), test_report = "junit:*.xml") for name in ["raw", "cut"]]`,
	})
	summary := filepath.Join(t.TempDir(), "summary")
	p.Env["GITHUB_ACTIONS"], p.Env["GITHUB_STEP_SUMMARY"], p.Env["TQ_CI"] = "true", summary, "pr/1"
	p.Run("raw=FAIL cut=FAIL", "--junit=out/all.xml").Says(t, "cut.xml: is cut off", "failed: loud", "::error")
	var all struct {
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
	}
	if err := xml.Unmarshal([]byte(p.Read("out/all.xml")), &all); err != nil || all.Failures+all.Errors != 2 {
		t.Fatalf("%v, %+v in %s", err, all, p.Read("out/all.xml"))
	}
	tqtest.Contains(t, p.Read(summary), "2 FAIL", "loud")
}
