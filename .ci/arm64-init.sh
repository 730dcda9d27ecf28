#!/bin/busybox sh
# Process 1 of the guest that arm64.sh boots. If it ends early the kernel panics, and qemu exits.
set -eu

# The tests need a real disk as their root, so this script moves there and starts again.
if [ ! -d /tq ]; then
	busybox mkdir -p /dev /disk
	busybox mount -t devtmpfs dev /dev
	busybox depmod
	busybox modprobe -a virtio_pci virtio_blk overlay tcp_diag udp_diag
	busybox mount -t ext4 /dev/vda /disk
	busybox cp /init /bin/busybox /disk/tq
	exec busybox switch_root /disk /bin/sh /tq/init
fi

export PATH=/usr/bin:/usr/sbin HOME=/root TQ_TEST_BINARY=/tq/bin/tq TQ_TEST_NO_SKIP=1
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mkdir /dev/pts /dev/shm
mount -t devpts pts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
ip link set lo up
ldconfig
# The guest's ticks would fall on whole seconds now and then, and tq takes such a time for that of a coarse file system.
date -s "@$(date +%s).999123457" >/dev/null
stty -onlcr
uname -srvm

verdict=passed user=0

# run PACKAGE [FLAG...] runs a package's tests as $user. It shows all that they print only if they fail.
run() {
	package=$1 result=ok started=$(date +%s)
	shift
	# With more at once, the emulator is too slow for the three seconds that a stop allows.
	if setpriv --reuid "$user" --regid "$user" --clear-groups env -C "/tq/source/$package" \
		"/tq/tests/${package##*/}.test" -test.v -test.short -test.parallel 2 -test.timeout 20m "$@" >/tq/log 2>&1 </dev/null &&
		grep -q -e '--- PASS' /tq/log; then
		sed -n '/--- SKIP/p' /tq/log
	else
		sed '/^=== /d' /tq/log
		result=FAIL verdict=failed
	fi
	echo "$result $package as user $user: $(grep -c -e '--- PASS' /tq/log) passed in $(($(date +%s) - started)) s"
}

# run_named PACKAGE TEST... also fails for a test that has skipped, or that is gone.
run_named() {
	package=$1
	shift
	run "$package" -test.run "$(printf '^%s$\n' "$@" | sed 's,/,$/^,g' | paste -s -d '|')"
	for name; do
		grep -q -F -e "--- PASS: $name (" /tq/log || { echo "FAIL $name did not pass" && verdict=failed; }
	done
}

. /tq/commands
echo "arm64 guest: $verdict"
stty onlcr # this waits until the console has sent everything
/tq/busybox poweroff -f
