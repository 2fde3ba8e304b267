# Scrapes a muster server on this machine, and node_exporter on each of its nodes. Beside this file, put:
#   muster.token    from `muster token create prometheus`
#   authority.crt   a copy of keys/authority.crt in the server's data directory
global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: muster
    static_configs:
      - targets: ["127.0.0.1:7421"]

  - job_name: nodes
    http_sd_configs:
      - url: https://127.0.0.1:7420/prometheus/targets?port=9100
        authorization: {type: Bearer, credentials_file: muster.token}
        tls_config: {ca_file: authority.crt}
    relabel_configs:
      - action: labelmap
        regex: __meta_muster_label_(.+)
        replacement: muster_$1
