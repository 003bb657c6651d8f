# For a Prometheus in the cluster. The Service's SRV record names each replica, so a series
# keeps its instance label when the pod's address changes, as the counters in its volume do.
rule_files:
  - ../alerts.yml
scrape_configs:
  - job_name: gateway
    dns_sd_configs:
      - names: [_http._tcp.gateway.default.svc.cluster.local]
