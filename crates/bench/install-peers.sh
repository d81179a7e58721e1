#!/usr/bin/env bash
# Installs, as root on Debian, the benchmark's peers into the folder $1, and starts no service.
# Prints the folders to put at the front of PATH. Needs micromamba.
set -euo pipefail
peers=$(realpath --canonicalize-missing "${1:?usage: install-peers.sh FOLDER}")

# conda_programs PACKAGE=VERSION PROGRAM...
# Only the programs go on PATH: a package brings others that would hide the system's.
conda_programs() {
    local prefix=$peers/${1%=*} program
    [[ -x $prefix/bin/$2 ]] || micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$1"
    for program in "${@:2}"; do
        ln --symbolic --force "$prefix/bin/$program" "$peers/bin/"
    done
}

install_all() {
    local packages=(task-spooler parallel iproute2 python3-venv libhwloc15 libnuma1 libreadline8)
    if ! dpkg --status "${packages[@]}" >/dev/null 2>&1; then
        apt-get update --quiet
        DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends "${packages[@]}"
    fi

    mkdir -p "$peers/bin"
    conda_programs pueue=4.0.3 pueued pueue
    conda_programs nomad=1.11.3 nomad

    # Installing these packages would start servers.
    if [[ ! -x $peers/slurm/usr/sbin/slurmd ]]; then
        mkdir -p "$peers/slurm"
        (
            cd "$peers/slurm"
            apt-get update --quiet
            apt-get download slurm-client slurm-wlm-basic-plugins slurmctld slurmd
            for package in ./*.deb; do dpkg-deb --extract "$package" .; done
            for daemon in slurmctld slurmstepd slurmd; do
                ln --symbolic --force "$daemon-wlm" "usr/sbin/$daemon"
            done
        )
    fi
    ln --symbolic --force "$peers"/slurm/usr/{sbin/{slurmctld,slurmd},bin/{sbatch,sinfo,squeue,srun}} "$peers/bin/"

    [[ -x $peers/hyperqueue/bin/pip ]] || python3 -m venv "$peers/hyperqueue"
    "$peers/hyperqueue/bin/pip" install --quiet hyperqueue==0.27.0
}

install_all >&2
echo "$peers/bin:$peers/hyperqueue/bin"
