//go:build interop

package main

import (
	"os"
	"strings"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/internal/remotetest/peers"
)

// The server enforces the policies that deploy/ gives to users.
func TestInteropBucketTeam(t *testing.T) {
	policies := map[string]string{}
	for who, file := range map[string]string{"MASTER": "master", "PR1": "pull-request", "PR2": "pull-request", "LAPTOP": "laptop"} {
		text, err := os.ReadFile("../../deploy/bucket/" + file + ".json")
		tqtest.Check(t, err)
		policies[who] = strings.ReplaceAll(string(text), "BUCKET", peers.Bucket)
	}
	server, err := peers.SeaweedFS(t.TempDir(), policies)
	tqtest.Check(t, err)
	t.Cleanup(server.Stop)
	env := func(who string) map[string]string { return peers.AWSEnv(server.HostPort, who) }
	remoteTeam{address: "s3://" + peers.Bucket + "/tq", env: env, refusal: "AccessDenied"}.followDay(t)
}

func TestInteropNginxTeam(t *testing.T) {
	server, err := peers.Nginx(t.TempDir())
	tqtest.Check(t, err)
	t.Cleanup(server.Stop)
	remoteTeam{address: "http://" + server.HostPort + "/tq"}.followDay(t)
}
