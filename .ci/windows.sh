#!/bin/sh
# Runs the Windows tests under Wine. Needs Debian's wine, wine64 and gcc-mingw-w64-x86-64-win32.
# Arguments replace those of go test.
set -eu
cd "$(dirname "$0")/.."

work=$(mktemp -d)
export WINEPREFIX="$work/prefix" WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' LC_ALL=C.UTF-8
unset DISPLAY WAYLAND_DISPLAY
reaper=
trap 'kill $reaper 2>/dev/null || :; wineserver -k; wineserver -w; rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM
mkdir "$WINEPREFIX"
# The server and Wine's services stay, with no pipe of a test's open.
wineserver -p </dev/null >/dev/null 2>&1
wine wineboot --init </dev/null >"$work/boot.log" 2>&1 || { cat "$work/boot.log" >&2; exit 1; }
wine reg add 'HKCU\Software\Wine\Drivers' /v Graphics /d null /f </dev/null >/dev/null 2>&1
x86_64-w64-mingw32-gcc -shared -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" .ci/wine/prng.c -ladvapi32

# Wine 8 lacks the call by which os.RemoveAll deletes, and fails in a way that Go does not fall back from.
cat >"$work/fallback.go" <<-EOF
	package main

	import _ "unsafe"

	//go:linkname deleteatFallback internal/syscall/windows.TestDeleteatFallback
	var deleteatFallback bool

	func init() { deleteatFallback = true }
EOF
packages=$(cat .ci/windows-packages)
{
	printf '{"Replace": {"%s": "%s"' "$PWD/cmd/tq/wine_windows.go" "$work/fallback.go"
	# shellcheck disable=SC2086
	GOOS=windows go list -f '{{.Name}} {{.Dir}}' $packages | while read -r name dir; do
		sed "s/^package main/package $name/" "$work/fallback.go" >"$work/$name.go"
		printf ', "%s": "%s"' "$dir/wine_windows_test.go" "$work/$name.go"
	done
	echo '}}'
} >"$work/overlay.json"

for_windows() {
	verb=$1
	shift
	GOOS=windows GOARCH=amd64 CGO_ENABLED=0 go "$verb" -overlay "$work/overlay.json" -ldflags=-checklinkname=0 "$@"
}

# Now and then Wine 8 deadlocks in a process that is exiting: its first thread is gone, and another waits for ever.
half_exited() {
	for pid in $(ps -e -o pid= -o stat= | awk '$2 ~ /^Z.*l/ { print $1 }'); do
		if grep -qs "$work" /proc/"$pid"/task/*/maps; then echo "$pid"; fi
	done
}
while sleep 5; do
	for pid in $(half_exited); do
		if [ -e "$work/exiting.$pid" ] && : >"$work/deadlocked"; then kill -9 "$pid" || :; fi
		: >"$work/exiting.$pid"
	done
done </dev/null >/dev/null 2>&1 &
reaper=$!

# Tests that failed get a second run only after such a deadlock.
allowing_for_wine() {
	rm -f "$work/deadlocked"
	"$@" || { [ -e "$work/deadlocked" ] && echo "Wine deadlocked; running these tests again" && "$@"; }
}

export TQ_TEST_EXE="Z:$work/tq.exe" # Wine's drive for /
for_windows build -o "$work/tq.exe" ./cmd/tq
if [ $# -gt 0 ]; then
	for_windows test -vet=off -exec wine "$@"
	exit
fi
# shellcheck disable=SC2086
allowing_for_wine for_windows test -vet=off -exec wine -count=1 -short -timeout 10m $packages
allowing_for_wine go test -count=1 -timeout 10m -run '^TestWine' ./cmd/tq
