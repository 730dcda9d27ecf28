#!/bin/sh
# A test runner for scripts. It runs the files that it is given in one shell, and prints TAP.
n=0 status=0

# check NAME COMMAND... is one test.
check() {
	n=$((n + 1)) name=$1
	shift
	if "$@"; then echo "ok $n - $name"; else echo "not ok $n - $name"; status=1; fi
}

# nth NAME prints how often it has been called with that name, in this run and earlier ones.
nth() {
	echo >>"{{SHARED}}/$1"
	wc -l <"{{SHARED}}/$1"
}

for file; do . "./$file"; done
echo "1..$n"
exit $status
