#!/bin/sh
# Builds the archives and packages of a release in dist/. Needs Go, git, zip and GNU tar.
# TQ_VERSION and TQ_TARGETS replace the defaults below.
set -eu
cd "$(dirname "$0")/.."
umask 022

nfpm_version=v2.48.0
targets=${TQ_TARGETS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}
version=${TQ_VERSION:-$(git describe --tags --match 'v[0-9]*' --exact-match 2>/dev/null ||
	TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format=0.0.0-%cd.g%h)}
version=${version#v}
if ! printf '%s\n' "$version" | grep -Eqx '[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?'; then
	echo "dist: '$version' is not a version such as 1.2.3 or 1.2.3-rc.1; set TQ_VERSION" >&2
	exit 2
fi
# With the commit's time on every file, one commit always gives the same bytes.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
export SOURCE_DATE_EPOCH

root=$PWD
nfpm=$root/.tools/nfpm-$nfpm_version/nfpm
test -x "$nfpm" || GOBIN=${nfpm%/*} go install "github.com/goreleaser/nfpm/v2/cmd/nfpm@$nfpm_version"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM
mkdir -p "$work/dist" "$work/common/completions" "$work/package/bin"

build() {
	CGO_ENABLED=0 GOOS=$1 GOARCH=$2 go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$3" ./cmd/tq
}

pack() {
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" \
		-I 'gzip -n' -cf "$work/dist/$2" "$1"
}

pack_zip() {
	find "$work/$1" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
	(cd "$work" && find "$1" | LC_ALL=C sort | TZ=UTC zip -qX -@ "dist/$1.zip")
}

build "$(go env GOHOSTOS)" "$(go env GOHOSTARCH)" "$work/tq"
"$work/tq" man "$work/common/man1"
gzip -9n "$work"/common/man1/*.1
"$work/tq" completion bash >"$work/common/completions/tq.bash"
"$work/tq" completion zsh >"$work/common/completions/_tq"
"$work/tq" completion fish >"$work/common/completions/tq.fish"
cp -R README.md docs "$work/common"

for target in $targets; do
	os=${target%/*} arch=${target#*/}
	name=tq_${version}_${os}_$arch
	cp -R "$work/common" "$work/$name"
	exe=$(GOOS=$os GOARCH=$arch go env GOEXE)
	build "$os" "$arch" "$work/$name/tq$exe"
	if [ "$os" = windows ]; then
		pack_zip "$name"
	else
		pack "$name" "$name.tar.gz"
	fi
	cp "$work/$name/tq$exe" "$work/package/bin/tq-$os-$arch$exe"
	go run ./cmd/tq-wheel "$work/$name/tq$exe" "$version" "$target" "$work/dist"
	if [ "$os" = linux ]; then
		for kind in deb rpm; do
			(cd "$work/$name" && TQ_VERSION=$version TQ_ARCH=$arch "$nfpm" package \
				--config "$root/deploy/packages/nfpm.yaml" --packager "$kind" --target "$work/dist/$name.$kind" >/dev/null)
		done
	fi
done

install -m 755 deploy/packages/npm-launcher.js "$work/package/bin/tq"
cp README.md "$work/package"
# The other binaries are named too, since some package managers make only those files executable.
programs=$(cd "$work/package/bin" && for file in tq-*; do printf ', "%s": "bin/%s"' "$file" "$file"; done)
printf '{"name": "tq", "version": "%s", "description": "A build and test executor", "preferUnplugged": true, "bin": {"tq": "bin/tq"%s}}\n' \
	"$version" "$programs" >"$work/package/package.json"
pack package "tq-$version.tgz"

(cd "$work/dist" && sha256sum tq[-_]* >SHA256SUMS)
rm -rf dist
mv "$work/dist" dist
ls dist
