#!/bin/sh
# Starts the binary for this system. The package holds all of them, so that a lock file is the same everywhere.
self=$0
while [ -L "$self" ]; do
	link=$(readlink "$self")
	case $link in /*) self=$link ;; *) self=${self%/*}/$link ;; esac
done
system=$(uname -sm)
case $system in
"Linux x86_64") target=linux-amd64 ;;
"Linux aarch64") target=linux-arm64 ;;
"Darwin x86_64") target=darwin-amd64 ;;
"Darwin arm64") target=darwin-arm64 ;;
*) target=none ;;
esac
if [ ! -x "${self%/*}/tq-$target" ]; then
	echo "tq: this package has no binary for $system; build one with go install" >&2
	exit 2
fi
exec "${self%/*}/tq-$target" "$@"
