# Where options come from, and which source wins.

# directives LINE...: begins a check of the name, CPUs and time limit that a script's lines give.
directives() {
    local job
    check "directives $*"
    script_with "$@" >script
    job=$(submit --hold script) || return
    field "$job" '%j|%C|%l'
    scancel "$job"
}

directives true
directives '#SBATCH -J one' '#SBATCH --job-name=two' true
directives '#SBATCH -J one -c 2 --time 5' true
directives '#SBATCH -c3' '#SBATCH -t10' true
directives '#SBATCH --job=short --cpus-per-t 2' true
directives '#SBATCH --tasks-per-node=3' '#SBATCH --nodes=1' true
directives '' '# a comment' '   ' '#SBATCH -J later' true
directives true '#SBATCH -J late'
directives '##SBATCH -J off' true
directives ' #SBATCH -J indented' true
directives '# SBATCH -J spaced' true
directives $'#SBATCH\t-J\ttabs' true
directives '#SBATCH -J name # -c 2' true
directives '#SBATCH -J na#me' true
directives '#SBATCH -J "two words # and more"' true
directives "#SBATCH --job-name='single quotes'" true
directives '#SBATCH -J back\"slash' true
directives '#SBATCH -J $HOME' true
directives '#SBATCH' true

script_with '#SBATCH -J directive -t 1 --mem=100 -p short' >script
parsed '%j %l %m %P' script
export SBATCH_JOB_NAME=variable SBATCH_TIMELIMIT=2 SBATCH_MEM_PER_NODE=200
parsed '%j %l %m %P' script
parsed '%j %l %m %P' -J option -t 3 --mem=300 script
parsed '%j %l %m %P' -J first -J last script
unset SBATCH_JOB_NAME SBATCH_TIMELIMIT SBATCH_MEM_PER_NODE
parsed '%m %C' --mem-per-cpu=50 -c 2 script
SBATCH_PARTITION=short parsed %P nothing
SBATCH_ARRAY_INX=1-3 parsed %K nothing

parsed %j "$PWD/nothing"
parsed %j --wrap=true
parsed %j <nothing
parsed %j /dev/stdin <nothing
parsed '%j|%k|%a' --job-name='Any name/at all: é' --comment='two words' --account=lab nothing
