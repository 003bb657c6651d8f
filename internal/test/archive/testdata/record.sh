#!/bin/bash
# Records a history from real runs, as OUT.tar.gz and as the JSON lines OUT.jsonl.gz.
# It needs root on Linux, podman and crun, and works in namespaces of its own, so that
# the log holds nothing of the machine.
#
#   go build -trimpath -o BIN/ ./cmd/mcplc ./internal/test/archive/testdata/gateway
#   record.sh BIN OUT
set -u
if [ $$ != 1 ]; then
	exec env -i PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin HOME=/srv/gateway TZ=UTC \
		unshare --uts --net --mount --pid --fork --mount-proc --kill-child bash "$0" "$@"
fi
out=$(realpath "$2")
set -e
hostname gateway
mount -t tmpfs none /srv
mkdir /srv/gateway /srv/bin
cp "$1/mcplc" "$1/gateway" /srv/bin
mount -t tmpfs none /usr/local/bin
mv /srv/bin/* /usr/local/bin
echo 00000000-0000-4000-8000-000000000001 >/srv/boot
mount --bind /srv/boot /proc/sys/kernel/random/boot_id
echo 00000000000040008000000000000002 >/srv/machine
[ ! -e /etc/machine-id ] || mount --bind /srv/machine /etc/machine-id
for dir in /run /dev/shm /var/lib; do mount -t tmpfs none $dir; done
cd /srv/gateway
set +e
export MCPLC_DIR=/srv/gateway/state MCPLC_HISTORY=1MiB

hello='{"jsonrpc":"2.0","id":1,"method":"initialize"}'
call='{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"query"}}'
greet='read -r _; echo "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}"'
mkfifo client
exec 3<>client

run() { mcplc run --no-cgroup --grace 300ms "$@" >/dev/null; }
await() { until mcplc log --server "$1" --kind "$2" 2>/dev/null | grep -q "$2"; do sleep 0.05; done; }
# serve starts a server with a helper for a client that stays, and sets $wrapper.
serve() {
	mcplc run --no-cgroup --grace 300ms --name "$@" -- sh -c "sleep 600 & $greet; exec sleep 600" <&3 >/dev/null &
	wrapper=$!
	echo "$hello" >&3
	await "$1" ready
	await "$1" descendants_seen
}
field() { mcplc log --json --server "$1" --kind "$2" | grep -o "$3" | head -1 | grep -o '[0-9]*$'; }

echo "$hello" | run --name files --scope work -- sh -c "$greet; cat"
echo "$hello" | run --name stubborn -- sh -c "trap '' TERM; $greet; exec sleep 600"
echo "$hello" | run --name login --spare sleep -- sh -c "sleep 600 >/dev/null 2>&1 & $greet; cat"
run --name missing -- no-such-server </dev/null
run --name silent --ready-timeout 200ms -- sleep 600 <&3
for _ in 1 2 3; do
	printf '%s\n' "$hello" "$call" >&3
	DB_PASSWORD=example-password run --name db --max-cooldown 100ms -- \
		sh -c "sleep 600 & $greet; read -r _; echo \"login with \$DB_PASSWORD refused\" >&2; exit 1" <&3
done
mcplc cooldown clear silent

serve search --scope work
mcplc stop search
wait $wrapper

serve editor
kill -KILL $wrapper
await editor reaped

serve browser
kill -KILL "$(field browser spawn_requested '"keeper":{"pid":[0-9]*')"
await browser keeper_lost
kill -KILL "$(field browser spawned '"pid":[0-9]*')"
wait $wrapper

serve indexer --no-keeper
kill -KILL $wrapper
wait $wrapper
mcplc reap

gateway
await notes reaped
mcplc reap

echo "$hello" | mcplc run --name confined --no-default-spare -- sh -c "$greet; cat" >/dev/null

# A container behind a service is no descendant of its command, and outlives it.
mount -t cgroup2 none /sys/fs/cgroup # which fails where it is there already
mkdir /run/root
podman --root /run/store --runroot /run/state --storage-driver vfs --cgroup-manager cgroupfs \
	--events-backend none --runtime crun system service --time=0 unix:///run/podman.sock &
until [ -S /run/podman.sock ]; do sleep 0.05; done
echo "$hello" | CONTAINER_HOST=unix:///run/podman.sock run --name boxed -- podman run -i --rm --network none \
	--cgroups disabled --ulimit nofile=1024:1024 --ulimit nproc=1024:1024 -v /usr:/usr:ro -v /lib:/lib:ro \
	-v /lib64:/lib64:ro --rootfs /run/root /usr/bin/sh -c "$greet; exec /usr/bin/sleep 600"

# A server of another user cannot be ended without the right to signal it.
echo "$hello" | setpriv --bounding-set -kill mcplc run --no-cgroup --grace 300ms --name foreign -- \
	setpriv --reuid 65534 sh -c "$greet; exec sleep 600" >/dev/null
mcplc reap

# The log rotates under a live instance, which is still open when the history is taken.
serve memory
until ls state/events-*.db >/dev/null 2>&1; do
	run --name verbose -- sh -c 'cat; seq 2000 >&2' </dev/null 2>/dev/null
done
for _ in 1 2 3 4 5; do
	run --name verbose -- sh -c 'cat; seq 2000 >&2' </dev/null 2>/dev/null
done

# Damage to an event and a meta page: the next writer repairs the file, and the live run restates itself.
run --name scarred -- sh -c 'cat; echo "$0" last words >&2' its </dev/null 2>/dev/null
grep -abo 'its last words' state/events.db | while IFS=: read -r at _; do
	printf X | dd of=state/events.db bs=1 seek="$at" conv=notrunc status=none
done
printf X | dd of=state/events.db bs=1 seek=16 conv=notrunc status=none
mcplc reap
until mcplc log --json --server memory | grep -q '"restated"'; do sleep 0.05; done

mcplc verify || exit
mcplc log --json | gzip -9n >"$out.jsonl.gz"
(cd state && tar --owner=0 --group=0 --numeric-owner -c events*.db) | gzip -9n >"$out.tar.gz"
