#!/usr/bin/env bash
# Runs tests on Debian's arm64 kernel under qemu, since the observer takes a path of its own there.
# It needs root on Debian, Go, and the packages qemu-system-arm, cpio and e2fsprogs.
#
# Each argument is a line that the guest runs in place of arm64-tests.sh:
#
#   .ci/arm64.sh 'run cmd/tq -test.run TestScripts/keys/'
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022 # a plain user runs tests too
PATH=$PATH:/usr/sbin
cache=${TQ_CI_TOOLS:-/var/tmp/tq-ci-tools}/arm64
limit=${TQ_ARM64_TIMEOUT:-40m}
processors=${TQ_ARM64_PROCESSORS:-1} # on a busy host, two mostly wait for each other
tested=(./executor/internal/sandbox/... ./actions/internal/files ./cmd/tq)
packages=(base-files base-passwd bash coreutils dash diffutils findutils gcc git grep iproute2 libc-bin libc6-dev
	mawk mount perl-base procps sed strace util-linux)

for program in go qemu-system-aarch64 cpio mke2fs; do
	command -v "$program" >/dev/null || { echo "$0: $program is not installed" >&2 && exit 1; }
done
mkdir -p "$cache"
work=$(mktemp -d "$cache/run.XXXXXX")
trap 'rm -rf "$work"' EXIT

# apt runs apt-get or apt-cache with a state of its own, so that the host learns of no other architecture.
apt() {
	"apt-$1" -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root \
		-o Dir::State="$work/apt" -o Dir::State::status="$work/apt/status" -o Dir::Cache="$work/apt" "${@:2}"
}

# unpack puts the packages of the folder $1 in the folder $2. Their scripts cannot run here.
unpack() {
	mkdir -p "$2"/usr/{bin,sbin,lib}
	ln -s usr/{bin,sbin,lib} "$2"
	for deb in "$1"/*.deb; do dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$2"; done
}

# fetch makes the folder $1, with a kernel, the files that it starts with, and a root for the tests.
fetch() {
	local new=$work/system boot=$work/boot kernel
	mkdir -p "$work"/apt/{lists,archives}/partial "$boot" "$new/initrd"
	: >"$work/apt/status"
	apt get -qq update
	apt get -qq install -y --download-only --no-install-recommends "${packages[@]}" >/dev/null
	unpack "$work/apt/archives" "$new/root"
	ln -s gcc "$new/root/usr/bin/cc"
	ln -s mawk "$new/root/usr/bin/awk"
	cp "$new/root/usr/share/base-passwd/passwd.master" "$new/root/etc/passwd"
	cp "$new/root/usr/share/base-passwd/group.master" "$new/root/etc/group"
	echo '127.0.0.1 localhost' >"$new/root/etc/hosts"

	kernel=$(apt cache depends linux-image-cloud-arm64 | sed -n 's/.*Depends: \(linux-image-.*\)/\1/p')
	(cd "$boot" && apt get -qq download "$kernel" busybox-static)
	unpack "$boot" "$boot/files"
	mv "$boot"/files/boot/vmlinuz-* "$new/kernel"
	(cd "$boot/files" && find bin/busybox lib/modules/ |
		grep -E '/(busybox|modules.builtin|(virtio.*|overlay|(inet|tcp|udp)_diag)\.ko.*)$' | cpio --quiet -pd "$new/initrd")
	mv -T "$new" "$1"
}

# The name follows the recipe, so that a change to it fetches again.
system=$cache/system-$({ declare -p packages && declare -f unpack fetch; } | cksum | cut -d ' ' -f 1)
test -d "$system" || fetch "$system"

cp -al "$system/root" "$system/initrd" "$work"
guest=$work/root/tq
mkdir -p "$guest/bin" "$guest/tests" "$guest/source"
CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go build -ldflags=-w -o "$guest/bin/tq" ./cmd/tq
CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go test -c -vet=off -ldflags=-w -o "$guest/tests/" "${tested[@]}" >/dev/null
cp -r WORKSPACE actions cas cmd docs executor internal "$guest/source"
if (($#)); then printf '%s\n' "$@"; else cat .ci/arm64-tests.sh; fi >"$guest/commands"
install .ci/arm64-init.sh "$work/initrd/init"
(cd "$work/initrd" && find . | cpio --quiet -o -H newc) >"$work/initrd.cpio"
mke2fs -q -t ext4 -d "$work/root" "$work/disk" 4G >/dev/null

# Random addresses would have qemu translate each program again at each start, and flush its TLB at each system call.
options='console=ttyAMA0 quiet panic=-1 nokaslr norandmaps mitigations=off init_on_alloc=0 transparent_hugepage=never'
timeout --foreground "$limit" qemu-system-aarch64 -machine virt -cpu cortex-a72 -smp "$processors" -m 3G \
	-nodefaults -nic none -display none -serial stdio -no-reboot \
	-drive "file=${work//,/,,}/disk,format=raw,if=virtio,cache=unsafe" \
	-kernel "$system/kernel" -initrd "$work/initrd.cpio" -append "$options" </dev/null |
	tee "$work/log" || echo "$0: qemu failed, or took more than $limit" >&2

# qemu's exit status says nothing of what happened inside.
case $(sed -n 's/^arm64 guest: \([a-z]*\).*/\1/p' "$work/log") in
passed) ;;
failed) echo "$0: tests failed" >&2 && exit 1 ;;
*) echo "$0: the guest did not finish" >&2 && exit 1 ;;
esac
