#!/usr/bin/env bash
# with-slurm.sh PACKAGES FOLDER COMMAND...
#
# Runs a command beside a Slurm of one node, with accounting. PACKAGES holds Debian's unpacked
# packages, and FOLDER gets the state and the logs.
#
# This must be the first process of new network, mount and process namespaces. Nothing outside
# them sees Slurm or can reach it, so there is no authentication, and the daemons end with the
# command.
set -eu
if (($$ != 1)); then
    echo "$0 mounts over /etc and /usr, so it runs only in namespaces of its own" >&2
    exit 1
fi
packages=$1 folder=$2
shift 2
host=$(uname -n)
node=${host%%.*}

# await COMMAND...: repeats a command until it succeeds.
await() {
    local deadline=$((SECONDS + 120))
    until "$@" &>/dev/null; do
        if ((SECONDS > deadline)); then
            echo "gave up waiting for: $*" >&2
            tail --lines=20 "$folder"/*.log >&2
            exit 1
        fi
        sleep 0.1
    done
}

node_is_idle() {
    [[ $(sinfo --noheader --format=%T) == idle ]]
}

ip link set lo up
# The resolver gives no IPv4 address to a machine that has only 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

mkdir -p "$folder"/{etc/slurm,spool,database}
echo "127.0.0.1 localhost $host $node" >"$folder/etc/hosts"

# The scheduler's delays are off, and the timeouts outlast a machine that stalls.
cat >"$folder/etc/slurm/slurm.conf" <<END
ClusterName=ganger
SlurmctldHost=localhost
SlurmUser=root
AuthType=auth/none
CredType=cred/none
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageTRES=gres/gpu
AccountingStoreFlags=job_comment
MailProg=/bin/true
BatchStartTimeout=100
GetEnvTimeout=100
MessageTimeout=100
FirstJobId=1001
MinJobAge=3600
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
# Without a default, a job that asks for no memory would take all of it.
DefMemPerCPU=1
# Without this, a job that can never fit would wait for ever.
EnforcePartLimits=ALL
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=$node NodeAddr=127.0.0.1 CPUs=128 RealMemory=65536 Gres=gpu:4
# No partition can be called "default", as Ganger's first queue is. This name is as wide.
PartitionName=general Nodes=$node Default=YES
PartitionName=short Nodes=$node MaxTime=60
END

# A GPU needs a device file, and any will do.
for index in 0 1 2 3; do
    mknod "$folder/gpu$index" c 1 3
done
echo "Name=gpu File=$folder/gpu[0-3] Flags=nvidia_gpu_env" >"$folder/etc/slurm/gres.conf"

# No cgroup is made, but a plugin must load, and the one for v2 would call systemd.
echo CgroupPlugin=cgroup/v1 >"$folder/etc/slurm/cgroup.conf"

cat >"$folder/etc/slurm/slurmdbd.conf" <<END
DbdHost=localhost
SlurmUser=root
AuthType=auth/none
PidFile=$folder/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
END
chmod 600 "$folder/etc/slurm/slurmdbd.conf"

# Slurm now looks installed, even to a job that gets none of its submitter's variables.
mount --types overlay --options "lowerdir=$folder/etc:/etc" overlay /etc
mount --types overlay --options "lowerdir=$packages/usr:/usr" overlay /usr

# The database is thrown away, so it is kept in memory.
mount --types tmpfs tmpfs "$folder/database"
database=(--no-defaults --datadir="$folder/database" --user=root --innodb-log-file-size=8M)
mariadb-install-db "${database[@]}" --skip-test-db >"$folder/mariadb.log" 2>&1
/usr/sbin/mariadbd "${database[@]}" --socket=socket --skip-grant-tables >>"$folder/mariadb.log" 2>&1 &
await mariadb --no-defaults --host=127.0.0.1 --execute='select 1'

/usr/sbin/slurmdbd -D >"$folder/slurmdbd.log" 2>&1 &
await sacctmgr list cluster
{
    sacctmgr --immediate add cluster ganger
    sacctmgr --immediate add account lab
    sacctmgr --immediate add user root account=lab
} >"$folder/sacctmgr.log"
/usr/sbin/slurmctld -D >"$folder/slurmctld.log" 2>&1 &
await scontrol ping
/usr/sbin/slurmd -D >"$folder/slurmd.log" 2>&1 &
await node_is_idle

"$@"
