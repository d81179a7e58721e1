# `scontrol` and `scancel` on jobs.

job=$(submit --begin=now+1hour --time=10 --job-name=before nothing)
await shows "$job" %r BeginTime
for command in uhold hold; do
    try scontrol "$command" "$job"
    field "$job" '%T %r'
    try scontrol release "$job"
    await shows "$job" %r BeginTime
done
try scontrol requeue "$job"

# update SETTING FORMAT
update() {
    try scontrol update JobId="$job" "$1"
    field "$job" "$2"
}
update TimeLimit=20 %l
update timelimit=+5 %l
update TimeLimit-=2 %l
update TimeLimit=soon %l
update Name=after %j
update Comment='two words' %k
update Partition=short %P
update Nosuch=1 %T
other=$(submit --hold nothing)
update Dependency="afterany:$other" %E
update Dependency= %E
try scontrol update JobId="$job" StartTime=now
finish "$job"
field "$job" %T
for command in hold release; do
    try scontrol "$command" "$job"
done
try scontrol update JobId="$job" TimeLimit=5
try scancel "$job"

try scontrol release "$other"
finish "$other"
field "$other" %T

check 'a running job is cancelled'
job=$(submit --time=10 --output=cancelled --wrap='touch started; exec sleep 600')
await test -e started
update TimeLimit=1-0 %l
try scancel "$job"
finish "$job"
cat cancelled
accounted "$job" CANCELLED
sacct --jobs="$job" --parsable2 --format=jobid,state,exitcode

check 'a cancelled script may clean up'
job=$(submit --output=/dev/null --wrap='trap "touch cleaned; exit" TERM; set -- trap; . ./hold')
held trap
cancel "$job"
ls cleaned
field "$job" %T

check 'jobs are cancelled by name and state'
running=$(submit --job-name=chosen --wrap='sh hold chosen')
pending=$(submit --job-name=chosen --hold nothing)
spared=$(submit --job-name=spared --hold nothing)
held chosen
scancel --name=chosen --state=PENDING --user=root
finish "$pending"
field "$running,$pending,$spared" '%j %T' | sort
scancel --name=chosen
finish "$running"
field "$running,$pending,$spared" '%j %T' | sort
scancel "$spared"
