# From the repository's root: docker build -f deploy/server/Dockerfile -t tq .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/tq ./cmd/tq && mkdir /out/data

FROM scratch
# The authorities are for reaching OIDC issuers.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/tq /tq
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
VOLUME /data
EXPOSE 9092
# tq refuses this address until it is given --auth, --tls-client-ca or --no-auth.
ENTRYPOINT ["/tq", "serve", "--dir", "/data", "--listen", ":9092"]
