# Tries the example on the cluster that cluster.sh has started.

# expect PATTERN COMMAND... fails unless a line of the command's output matches.
expect() {
	local output
	output=$("${@:2}" 2>&1) || true
	grep -Em1 -- "$1" <<<"$output" || fail "'${*:2}' did not print '$1', but: $output"
}

field() { kubectl get pod "$1" --output jsonpath="{$2}"; }
inside() { kubectl exec "$1" -- "${@:2}"; }
url() { echo "http://$(field "$1" .status.podIP):8080"; }
call() { curl --silent --show-error --max-time 60 --data "$4" "$(url "$1")/tenants/$2/tools/$3"; }
scrape() { curl --silent --show-error --fail "$(url "$1")/metrics"; }
ready() { kubectl wait --for condition=Ready --timeout 5s "${@/#/pod/}"; }
busy() { grep -q '^mcplc_oldest_call_seconds.* [1-9]' <<<"$(scrape "$1")"; }
untroubled() { grep -q '^No trouble' <<<"$(inside "$1" mcplc explain)"; }
restarted() { [ "$(field "$1" '.status.containerStatuses[0].restartCount')" = 1 ]; }
servers() { pgrep --count --full '^node .*server-everything' || true; }
mcplc=$work/context/mcplc

step two replicas, each with an fsGroup volume and a read-only root
for replica in 0 1; do
	mkdir -p /run/volumes/$replica
	kubectl apply --filename - <<END
apiVersion: v1
kind: PersistentVolume
metadata: {name: volume-$replica}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /run/volumes/$replica}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node]}]}]}}
END
done
kubectl apply --validate=strict --filename docs/kubernetes/gateway.yaml
await ready gateway-0 gateway-1
expect 'Echo: one' call gateway-0 ann echo '{"message": "one"}'
expect 'Echo: two' call gateway-1 bob echo '{"message": "two"}'
expect 'Read-only file system' inside gateway-0 touch /app/file
expect '^2$' servers
expect '^0$' grep --count . <(inside gateway-0 ls -A /tmp)

step metrics and alert rules
scrape gateway-0 | promtool check metrics
promtool check config docs/kubernetes/prometheus.yml
expect '^mcplc_starts_total.*"ann".* 1$' scrape gateway-0
expect '^0$' grep --count bob <(scrape gateway-0)

step a killed container
container=$(field gateway-1 '.status.containerStatuses[0].containerID')
ctr --namespace k8s.io tasks kill --signal SIGKILL "${container#containerd://}"
await restarted gateway-1
await ready gateway-1
expect '^1$' servers
expect 'Echo: three' call gateway-1 bob echo '{"message": "three"}'
expect 'Latest trouble: (gateway|mcplc) died' inside gateway-1 mcplc explain
expect '^mcplc_owner_crashes_total.*"gateway".* [1-9]' scrape gateway-1

step a graceful stop during a call
call gateway-0 ann trigger-long-running-operation '{"duration": 15, "steps": 1}' >/run/answer &
caller=$!
await busy gateway-0
kubectl delete pod gateway-0
wait $caller || fail 'the call was cut'
expect 'operation completed' cat /run/answer

step a second start, on a volume that the kubelet has made group-writable
await ready gateway-0
expect '^2770 20001$' inside gateway-0 stat -c '%a %g' /state/mcplc
expect 'set MCPLC_TRUST_GROUP=1' inside gateway-0 sh -c 'MCPLC_TRUST_GROUP= mcplc reap'
expect 'Echo: four' call gateway-0 ann echo '{"message": "four"}'
await untroubled gateway-0 # for a few seconds, explain may still show the last call as waiting
expect '^mcplc_starts_total.*"ann".* 2$' scrape gateway-0
expect '^mcplc_counters_saved 1$' scrape gateway-0

step one story from copies of both directories
for pod in gateway-0 gateway-1; do
	kubectl cp $pod:/state/mcplc /run/copies/$pod
done
expect '^Latest trouble on gateway-1: ' "$mcplc" explain --dir=/run/copies/gateway-{0,1}
expect '^gateway-0 ' "$mcplc" usage --dir=/run/copies/gateway-{0,1}

step nothing is left
kubectl scale statefulset gateway --replicas 0
kubectl wait --for delete --timeout 60s pod/gateway-{0,1}
expect '^0$' servers
for replica in 0 1; do
	"$mcplc" verify --dir /run/volumes/$replica/mcplc
	expect '^No servers' "$mcplc" ps --dir /run/volumes/$replica/mcplc
done
