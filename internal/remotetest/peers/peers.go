// Package peers starts real servers of other makers on loopback, for tests and benchmarks.
package peers

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// A Server is a running program. It must be stopped.
type Server struct {
	HostPort string

	cmd   *exec.Cmd
	ended chan struct{}
}

// Stop returns once the program has ended.
func (s *Server) Stop() {
	_ = s.cmd.Process.Signal(syscall.SIGKILL)
	<-s.ended
}

// freePorts returns ports that nothing listened on a moment ago.
func freePorts(count int) (ports []string, _ error) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}

// start runs a program with its log in dir, and waits until ready is true.
func start(cmd *exec.Cmd, dir, port string, ready func(url string) bool) (*Server, error) {
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &Server{HostPort: "127.0.0.1:" + port, cmd: cmd, ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		_ = cmd.Wait()
	}()
	for limit := time.After(time.Minute); !ready("http://" + s.HostPort); {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-s.ended:
		case <-limit:
			s.Stop()
		}
		text, err := os.ReadFile(log.Name())
		return nil, errors.Join(fmt.Errorf("%s did not start:\n%s", cmd.Path, text[max(len(text)-2000, 0):]), err)
	}
	return s, nil
}

// put sends a request that Admin has signed, and returns the status of the answer, or 0.
func put(url string, body []byte) int {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, url, bytes.NewReader(body))
	if err != nil {
		return 0
	}
	hash := fmt.Sprintf("%x", sha256.Sum256(body))
	request.Header.Set("X-Amz-Content-Sha256", hash)
	_ = signer.NewSigner().SignHTTP(ctx, aws.Credentials{AccessKeyID: Admin, SecretAccessKey: secretOf(Admin)}, request, hash, "s3", "us-east-1", time.Now())
	response, err := new(http.Transport).RoundTrip(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func secretOf(user string) string { return "made-up-key-of-" + user }

// Nginx starts nginx as a cache that anyone may write, with its files in dir.
func Nginx(dir string) (*Server, error) {
	ports, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	config := `daemon off; master_process off; pid pid; events {}
http {
	access_log off;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	server {
		listen 127.0.0.1:` + ports[0] + `;
		location / { root cache; dav_methods PUT; create_full_put_path on; client_max_body_size 0; }
	}
}
`
	if err := os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	return start(exec.Command("nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr"), dir, ports[0], func(url string) bool { return put(url+"/ready", nil)/100 == 2 })
}

// Bucket is the name of the one that SeaweedFS makes.
const Bucket = "cache"

// Admin is the user who may do anything.
const Admin = "admin"

// AWSEnv returns the variables with which a user reaches SeaweedFS at HOST:PORT, and nothing else.
func AWSEnv(hostPort, user string) map[string]string {
	return map[string]string{
		"AWS_ENDPOINT_URL": "http://" + hostPort, "AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": secretOf(user),
		"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	}
}

type object = map[string]any

// SeaweedFS starts an S3 server with its files in dir. policies has the IAM policy of each user.
func SeaweedFS(dir string, policies map[string]string) (*Server, error) {
	user := func(name string, actions ...string) object {
		return object{"name": name, "actions": actions, "credentials": []object{{"accessKey": name, "secretKey": secretOf(name)}}}
	}
	// It takes no policy for a user from its configuration, so they become the bucket's.
	users, statements := []object{user(Admin, "Admin")}, []object{}
	for name, text := range policies {
		var policy struct{ Statement []object }
		if err := json.Unmarshal([]byte(text), &policy); err != nil {
			return nil, err
		}
		for _, statement := range policy.Statement {
			statement["Principal"] = "arn:aws:iam::000000000000:user/" + name
		}
		users, statements = append(users, user(name)), append(statements, policy.Statement...)
	}
	config, _ := json.Marshal(object{"identities": users})
	policy, _ := json.Marshal(object{"Version": "2012-10-17", "Statement": statements})
	ports, err := freePorts(8)
	if err = errors.Join(err, os.WriteFile(filepath.Join(dir, "s3.json"), config, 0o600)); err != nil {
		return nil, err
	}
	args := []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none", "-volume.max=100",
		"-master.volumeSizeLimitMB=1024", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0",
	}
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, "-"+part+".port="+ports[2*i], "-"+part+".port.grpc="+ports[2*i+1])
	}
	return start(exec.Command("weed", args...), dir, ports[0], func(url string) bool {
		url += "/" + Bucket
		put(url, nil)
		// After its first write it takes no other for some seconds.
		return (len(policies) == 0 || put(url+"?policy", policy)/100 == 2) && put(url+"/first", policy) == http.StatusOK && put(url+"/second", policy) == http.StatusOK
	})
}
