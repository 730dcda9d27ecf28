package sandbox

import (
	"os"
	"strings"
	"testing"
)

func (o outcome) unstable() (paths []string) {
	for _, a := range o.Accesses {
		if a.Unstable {
			paths = append(paths, strings.TrimPrefix(a.Path, o.b.root+"/"))
		}
	}
	return paths
}

func TestAnotherWriterInPlace(t *testing.T) {
	t.Parallel()
	b := newBench(t, true)
	b.need("observer", b.Abilities().Observe)
	b.write("formatted=hello", "alone=old")
	l := b.start(b.runner, b.shell(`sed -i s/hello/HELLO/ formatted; mkdir t; echo a > t/moved; mv t d
		for f in replaced removed held alone between overwritten; do echo a > $f; done; `+awaitGo+`echo c > between`))
	b.write("overwritten=b", "between=b", "d/moved=b", "new=b", "unrelated=b")
	check(os.Rename(b.root+"/new", b.root+"/replaced"))
	check(os.Remove(b.root + "/removed"))
	appended := must(os.OpenFile(b.root+"/formatted", os.O_WRONLY|os.O_APPEND, 0))
	must(appended.WriteString("half-typed"))
	check(appended.Close())
	defer must(os.OpenFile(b.root+"/held", os.O_WRONLY, 0)).Close()
	b.equal("unstable", l.proceed().unstable(), "[formatted t/moved replaced removed held between overwritten]")
}

func TestOwnWritesAreStable(t *testing.T) {
	t.Parallel()
	b := newBench(t, true)
	b.need("observer", b.Abilities().Observe)
	b.write("old=x", "tree/a=x", "tree/sub/b=x")
	o := b.pass(b.shell(`
		for i in 1 2 3 4 5 6 7 8; do (echo $i >> log; echo $i > t$i; mv t$i last) & done; wait
		sed -i s/x/y/ old; sed -i s/y/z/ old; touch old; ln old hard; echo x >> hard; ln -s old soft; echo x >> soft
		exec 3> open 4>> open; mv open renamed; mv renamed again; echo x >&3; echo x >> /dev/fd/3; exec 3>&- 4>&-
		exec 3> "$TMPDIR/open" 4>> "$TMPDIR/open"; mv "$TMPDIR/open" came; exec 3>&- 4>&-
		exec 3> gone; rm gone; echo x > gone; exec 3>&-
		exec 3> tree/c; mv tree moved; echo x > moved/a; mkdir tree; echo x > tree/a; exec 3>&-; cp -a moved copy; rm -r moved
		mkfifo pipe; cat pipe > piped & echo x > pipe; wait
		echo x > left; mv left "$TMPDIR"; exec 3> never-closed`))
	b.equal("unstable", o.unstable(), []string{})
}
