#!/bin/sh
# Stand-ins for what the manual's examples take for granted. It runs in the reader's folder.

# program PATH BODY
program() {
    printf '#!/bin/sh\n%s\n' "$2" >"$1"
    chmod +x "$1"
}

for path in ~/bin/python backup.sh export.sh fetch-data master notify.sh test train upload-metrics worker; do
    program "$path" true
done
program ~/bin/make 'mkdir -p bin dist reports && touch bin/app dist/app reports/all.xml'

# Each is called with `--port N`. The dashboard is the one web server that is sure to be there.
for path in ~/bin/redis-server proxy server; do
    program "$path" "GANGER_HOME='$GANGER_HOME' exec '$HOME/bin/ganger' ui --no-open \"\$@\""
done

# Outside the folder, which another example copies while these are being compressed.
touch ~/one ~/two
ls ~/one ~/two >files.txt
gzip <files.txt >big.gz
echo 'tasks: {test: make check}' >ci.yaml
cat >web.yaml <<'END'
{kind: service, run: exec ./server --port "$PORT", ready: {http: /}}
END

export GIT_CONFIG_NOSYSTEM=1
git init --quiet
git add ci.yaml
git -c user.name=reader -c user.email=reader@localhost commit --quiet --message Begin
