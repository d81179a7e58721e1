# Times, sizes, counts and ranges.

for time in 5 90 1:30 0:01 2:03:04 100:00:00 2-3 2-3:04 2-3:04:05 0-0:5 0 UNLIMITED infinite; do
    parsed %l --time="$time" nothing
done

for size in 100 2048 2500 3000K 500M 500mb 4G 4g 4GB; do
    parsed %m --mem="$size" nothing
done
parsed '%m %C' --mem-per-cpu=2G --ntasks=2 nothing

parsed '%C %c %D' nothing
parsed '%C %c %D' -n 4 nothing
parsed '%C %c %D' -n 3 -c 2 nothing
parsed '%C %c %D' -N 1 --ntasks-per-node=3 -c 2 nothing
parsed '%C %D' -N 1-4 nothing
parsed '%C %D' -N 2 -n 1 nothing
parsed %D --nodelist="$node" nothing

for range in 3 0-15 1,3,8-9 0-15:4 1-9:2,20 1-10%3 '[0-31]%8' 5,1,3 1,1,2 1000; do
    parsed '%i %K' --array="$range" nothing
done

parsed %S --begin=2099-03-04T05:06 nothing
