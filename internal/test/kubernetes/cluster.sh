# Starts a one-node cluster. .ci/kubernetes sources this as pid 1 of new namespaces, whose end is the cluster's.
[ $$ = 1 ] || { echo 'run .ci/kubernetes instead' >&2 && exit 1; }

step() { printf '\n== %s (at %s s)\n' "$*" $SECONDS; }

fail() {
	echo "FAILED: $*" >&2
	tail -n 15 /run/logs/* /var/log/pods/*/*/* >&2 || true
	kubectl get pods,events >&2 || true
	exit 1
}

# await COMMAND... repeats a command until it succeeds.
await() {
	local deadline=$((SECONDS + 180))
	until "$@" >/run/logs/awaited 2>&1; do
		((SECONDS < deadline)) || fail "waited in vain for: $*"
		sleep 0.5
	done
}

daemon() { "$@" >"/run/logs/$1" 2>&1 & }

step private files, cgroups and network
trap 'exit 130' INT TERM
for dir in /run /var/lib /var/log /var/tmp /sys/fs/cgroup; do
	mount -t tmpfs -o mode=755 tmpfs $dir
done
mkdir /run/{logs,etc,etc-work,cluster,cni}
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc-work overlay /etc
while read -r type mount controllers; do
	mkdir -p "$mount"
	mount -t "$type" ${controllers:+-o "${controllers/#name=/none,name=}"} "$type" "$mount"
done <"$work/hierarchies"
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then # under v2, a cgroup that hands out controllers may hold no process
	mkdir /sys/fs/cgroup/daemons
	for pid in $(</sys/fs/cgroup/cgroup.procs); do
		echo "$pid" >/sys/fs/cgroup/daemons/cgroup.procs 2>/dev/null || true
	done
fi
# These belong to the whole machine. The kubelet is shown the values it wants, and told to change none.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	shown=$(mktemp -p /run/cluster)
	echo "${setting#*=}" >"$shown"
	mount --bind "$shown" "/proc/sys/${setting%=*}"
done
mount --make-rshared /
hostname node
node_ip=10.200.0.1
ip link set lo up
ip link add node0 type bridge
ip address add $node_ip/24 dev node0
ip link set node0 up
for name in $(compgen -e | grep -i '_proxy$'); do
	unset "$name"
done

step control plane
cd /run/cluster
openssl genrsa -out accounts.key 2048 2>/dev/null
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
export KUBECONFIG=$PWD/kubeconfig KUBECACHEDIR=$PWD/cache
cat >kubeconfig <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://$node_ip:6443", certificate-authority: $PWD/certs/apiserver.crt}}]
users: [{name: admin, user: {token: $token}}]
contexts: [{name: test, context: {cluster: test, user: admin}}]
current-context: test
END
daemon etcd --data-dir etcd
daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certs --token-auth-file tokens.csv \
	--advertise-address $node_ip --service-cluster-ip-range 10.201.0.0/24 --service-account-issuer test \
	--service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
	--kubelet-preferred-address-types InternalIP

step container runtime and images
cat >/run/cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.202.0.0/24"}}]}
END
cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:local"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "$tools/debian/usr/lib/cni", conf_dir = "/run/cni"}
END
daemon containerd --config containerd.toml

# One image stands in for Node's and for the pause container: this machine's node, and busybox.
mkdir -p base/{bin,tmp,usr/local/bin}
cp "$tools"/debian/{,usr/}bin/busybox base/bin/ 2>/dev/null || [ -e base/bin/busybox ]
for applet in ls sh sleep stat tar touch; do
	ln -s busybox base/bin/$applet
done
cp "$(command -v node)" base/usr/local/bin/
ldd "$(command -v node)" | grep -o '/[^ ]*' | xargs cp --dereference --parents --target-directory base
podman() { command podman --storage-driver vfs --cgroup-manager cgroupfs --events-backend none "$@"; }
tar -C base -c . | podman import --quiet - localhost/node:local
tar -C base -c bin | podman import --quiet --change 'ENTRYPOINT ["/bin/sleep", "1000000"]' - localhost/pause:local
podman build --quiet --pull=never --layers=false --build-arg BASE=localhost/node:local --tag localhost/mcplc-gateway:example "$work/context"
await ctr version
for image in pause:local mcplc-gateway:example; do
	podman save --quiet localhost/$image | ctr --namespace k8s.io images import -
done

step kubelet
await kubectl get --raw /readyz
daemon kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
	--controllers statefulset,serviceaccount,persistentvolume-binder,pvc-protection,pv-protection
daemon kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}} # nobody else is on this network
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
protectKernelDefaults: true
oomScoreAdj: 0
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
evictionHard: {memory.available: 1Mi}
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volume-plugins
END
daemon kubelet --config kubelet.yaml --kubeconfig kubeconfig --node-ip $node_ip
await kubectl wait --for condition=Ready node/node --timeout 5s
kubectl taint node node node.kubernetes.io/not-ready- # the controller that would lift it does not run
kubectl get nodes --output wide
cd "$OLDPWD"
