# Two instances behind nginx, on port 8080. In this folder:
#
#   nginx -p "$PWD" -c nginx.conf -e stderr
#   ganger apply --wait web.yaml
#   curl localhost:8080
#   ganger bounce --wait web
kind: service
name: web
run: exec python3 -m http.server --bind 127.0.0.1 "$PORT"
replicas: 2
ready: {http: /}
live: {http: /}
balancer: {run: sh balance.sh}
