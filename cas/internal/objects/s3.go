package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/tq/tq/cas/internal/auth"
	"github.com/tq/tq/cas/internal/link"
)

// maxObjectBytes is the most that S3 takes in one request.
const maxObjectBytes = 5 << 30

// S3 returns the objects at an address s3://BUCKET/PREFIX. The SDK reads the process's own
// environment, at the first request.
func S3(address *url.URL, getenv func(string) string, l *link.Link) (*Store, error) {
	if address.Host == "" || address.Port() != "" {
		return nil, fmt.Errorf("remote %q is not of the form s3://BUCKET/PREFIX: a server's address goes in AWS_ENDPOINT_URL", l.Address)
	}
	b := &s3Bucket{link: l, name: address.Host, prefix: strings.Trim(address.Path, "/")}
	b.client = sync.OnceValues(func() (*s3.Client, error) { return newS3Client(l, getenv) })
	return newStore(l, b), nil
}

type s3Bucket struct {
	link         *link.Link
	name, prefix string
	client       func() (*s3.Client, error)
}

type identityToken func() ([]byte, error)

func (t identityToken) GetIdentityToken() ([]byte, error) { return t() }

func newS3Client(l *link.Link, getenv func(string) string) (*s3.Client, error) {
	settings, err := config.LoadDefaultConfig(l.Lifetime,
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { configure(t, l) })),
		config.WithDefaultRegion("us-east-1"), config.WithLogger(logging.Nop{}),
		// Blobs are checked against their digests, and not all servers take the SDK's own checksums.
		config.WithRequestChecksumCalculation(aws.RequestChecksumCalculationWhenRequired),
		config.WithResponseChecksumValidation(aws.ResponseChecksumValidationWhenRequired))
	if err != nil {
		return nil, fatal("the AWS settings cannot be read: " + err.Error())
	}
	ask, role := auth.GitHubToken(getenv, "sts.amazonaws.com", l.StallTimeout), getenv("AWS_ROLE_ARN")
	if ask != nil && role != "" && getenv("AWS_WEB_IDENTITY_TOKEN_FILE")+getenv("AWS_ACCESS_KEY_ID") == "" {
		settings.Credentials = aws.NewCredentialsCache(stscreds.NewWebIdentityRoleProvider(sts.NewFromConfig(settings), role, identityToken(func() ([]byte, error) {
			token, err := ask(l.Lifetime)
			return []byte(token), err
		})))
	}
	if _, err := settings.Credentials.Retrieve(l.Lifetime); err != nil {
		return nil, fatal(fmt.Sprintf("there are no AWS credentials (%.300q): set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", err))
	}
	return s3.NewFromConfig(settings, func(o *s3.Options) {
		o.Retryer, o.UsePathStyle = aws.NopRetryer{}, o.BaseEndpoint != nil
	}), nil
}

func (b *s3Bucket) key(name string) *string { return aws.String(path.Join(b.prefix, name)) }

// do makes a request with the client, and explains its failure.
func (b *s3Bucket) do(ctx context.Context, send func(*s3.Client) error) error {
	client, err := b.client()
	if err != nil {
		return err
	}
	if err = send(client); err == nil {
		return nil
	}
	answer, answered := errors.AsType[*smithyhttp.ResponseError](err)
	problem, explained := errors.AsType[smithy.APIError](err)
	if !answered || !explained {
		return unanswered(err)
	}
	message := problem.ErrorMessage()
	if own, err := client.Options().Credentials.Retrieve(ctx); err == nil {
		for _, secret := range []string{own.SessionToken, own.SecretAccessKey} {
			message = strings.ReplaceAll(message, cmp.Or(secret, "***"), "***")
		}
	}
	text := fmt.Sprintf("%d %.300q", answer.HTTPStatusCode(), problem.ErrorCode()+": "+message)
	switch region := answer.Response.Header.Get("X-Amz-Bucket-Region"); {
	case problem.ErrorCode() == "NoSuchBucket":
		return fatal("there is no such bucket: make it, or mend the address")
	case region != "" && region != client.Options().Region && answer.HTTPStatusCode() <= http.StatusBadRequest:
		return fatal(fmt.Sprintf("the bucket is in the region %.40q: set AWS_REGION to that", region))
	case problem.ErrorCode() == "RequestTimeout":
		return &passing{link.Failure{Text: text}}
	}
	return refused(b.link, answer.Response.Response, text, "ask for credentials that allow it")
}

func (b *s3Bucket) get(ctx context.Context, name string, offset int64) (body io.ReadCloser, _ error) {
	request := &s3.GetObjectInput{Bucket: &b.name, Key: b.key(name)}
	if offset > 0 {
		request.Range = aws.String(fmt.Sprintf("bytes=%d-", offset))
	}
	err := b.do(ctx, func(c *s3.Client) error {
		object, err := c.GetObject(ctx, request)
		if err == nil {
			body = object.Body
		}
		return err
	})
	return body, err
}

func (b *s3Bucket) size(ctx context.Context, name string) (size int64, _ error) {
	err := b.do(ctx, func(c *s3.Client) error {
		object, err := c.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: b.key(name)})
		if err == nil {
			size = aws.ToInt64(object.ContentLength)
		}
		return err
	})
	return size, err
}

func (b *s3Bucket) put(ctx context.Context, name string, size int64, body io.Reader) error {
	if size > maxObjectBytes {
		return errors.New("a bucket takes no file over 5 GiB: split that output, or use tq serve")
	}
	return b.do(ctx, func(c *s3.Client) error {
		// Signing the body would need it read twice.
		_, err := c.PutObject(ctx, &s3.PutObjectInput{Bucket: &b.name, Key: b.key(name), Body: body, ContentLength: &size},
			s3.WithAPIOptions(signer.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
		return err
	})
}

func (b *s3Bucket) list(ctx context.Context, folder string) (found []Object, _ error) {
	prefix := *b.key(folder) + "/"
	err := b.do(ctx, func(c *s3.Client) error {
		for pages := s3.NewListObjectsV2Paginator(c, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &prefix}); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return err
			}
			for _, o := range page.Contents {
				if name := strings.TrimPrefix(aws.ToString(o.Key), prefix); name != "" && !strings.Contains(name, "/") {
					found = append(found, Object{name, aws.ToInt64(o.Size), aws.ToTime(o.LastModified)})
				}
			}
		}
		return nil
	})
	return found, err
}

func (b *s3Bucket) remove(ctx context.Context, name string) error {
	return b.do(ctx, func(c *s3.Client) error {
		_, err := c.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: b.key(name)})
		return err
	})
}

// renew copies an object onto itself, which S3 allows if the metadata is replaced.
func (b *s3Bucket) renew(ctx context.Context, name string) error {
	source := (&url.URL{Path: b.name + "/" + *b.key(name)}).EscapedPath()
	return b.do(ctx, func(c *s3.Client) error {
		_, err := c.CopyObject(ctx, &s3.CopyObjectInput{
			Bucket: &b.name, Key: b.key(name), CopySource: aws.String(strings.ReplaceAll(source, "+", "%2B")), MetadataDirective: types.MetadataDirectiveReplace,
		})
		return err
	})
}
