# A job that reaches its limit. The shortest is a minute, and Slurm looks twice a minute.

job=$(submit --time=0:01 --output=out --wrap='echo started; exec sleep 600')
next=$(submit --dependency="afternotok:$job" nothing)
check 'a job at its time limit'
finish "$job" "$next"
cat out
field "$job" '%T %t %r %l'
field "$next" %T
pairs scontrol show job "$job" | grep -E '^(JobState|Reason|ExitCode)='
accounted "$job" TIMEOUT
try sacct --jobs="$job" --parsable2 --format=jobid,state,exitcode,timelimit
