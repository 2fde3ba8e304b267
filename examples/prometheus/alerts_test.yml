# Each alert is quiet at first, and then fires.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: up{job="muster", instance="a"}
        values: 1x4 0x10
    alert_rule_test:
      - {alertname: MusterServerDown, eval_time: 6m}
      - alertname: MusterServerDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: critical}
            exp_annotations:
              summary: The muster server does not answer, so no rollout moves and no gate is watched.

  - interval: 1m
    input_series:
      - series: muster_nodes_connected{job="muster", instance="a"}
        values: 45x14 30x20
      - series: muster_nodes_connected{job="muster", instance="b"}
        values: 50x40
      - series: muster_nodes_enrolled{job="muster", instance="a"}
        values: 100x40
    alert_rule_test:
      - {alertname: MusterNodesDisconnected, eval_time: 20m}
      - alertname: MusterNodesDisconnected
        eval_time: 26m
        exp_alerts:
          - exp_labels: {job: muster, severity: warning}
            exp_annotations:
              summary: More than a tenth of the enrolled nodes are disconnected. See `muster node list`.

  - interval: 1m
    input_series:
      - series: muster_node_connections_total{job="muster", instance="a"}
        values: 0x4 10x24 10+30x30
      - series: muster_nodes_enrolled{job="muster", instance="a"}
        values: 10x70
    alert_rule_test:
      - {alertname: MusterNodesFlapping, eval_time: 29m}
      - alertname: MusterNodesFlapping
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: warning}
            exp_annotations:
              summary: Nodes keep reconnecting. Look for a proxy that cuts streams, or for machines cloned with one identity.

  - interval: 1m
    input_series:
      - series: muster_node_certificate_expiry_timestamp_seconds{job="muster", instance="a"}
        values: 1210500x40
    alert_rule_test:
      - {alertname: MusterNodeCertificateExpiring, eval_time: 14m}
      - alertname: MusterNodeCertificateExpiring
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: warning}
            exp_annotations:
              summary: A node has been away so long that its certificate expires within 14 days. Reconnect it, or revoke it.

  - interval: 1m
    input_series:
      - series: muster_authority_expiry_timestamp_seconds{job="muster", instance="a"}
        values: 7776900x40
    alert_rule_test:
      - {alertname: MusterAuthorityExpiring, eval_time: 14m}
      - alertname: MusterAuthorityExpiring
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: critical}
            exp_annotations:
              summary: The authority has not renewed its certificate. The server's log says why.

  - interval: 1m
    input_series:
      - series: muster_rollouts_finished_total{job="muster", instance="a", state="succeeded"}
        values: 0+1x20
      - series: muster_rollouts_finished_total{job="muster", instance="a", state="rolled_back"}
        values: 0x9 1x10
    alert_rule_test:
      - {alertname: MusterRolloutFailed, eval_time: 9m}
      - alertname: MusterRolloutFailed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: warning, state: rolled_back}
            exp_annotations:
              summary: A rollout failed or was rolled back. See `muster rollout list`.

  - interval: 1m
    input_series:
      - series: muster_rollouts_stalled{job="muster", instance="a"}
        values: 0x9 1x60
      - series: muster_schedules_paused{job="muster", instance="a"}
        values: 1x70
    alert_rule_test:
      - {alertname: MusterRolloutStalled, eval_time: 5m}
      - alertname: MusterRolloutStalled
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: warning}
            exp_annotations:
              summary: A task of a rollout does not end. `muster rollout show` names it and its hosts.
      - {alertname: MusterSchedulesPaused, eval_time: 59m}
      - alertname: MusterSchedulesPaused
        eval_time: 61m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: warning}
            exp_annotations:
              summary: No schedule has run since a backup was restored. See `muster rollout schedule resume`.

  - interval: 1m
    input_series:
      - series: muster_rollouts{job="muster", instance="a", state="soaking"}
        values: 1x70
      - series: muster_rollouts{job="muster", instance="a", state="paused"}
        values: 1x70
    alert_rule_test:
      - {alertname: MusterRolloutWaiting, eval_time: 59m}
      - alertname: MusterRolloutWaiting
        eval_time: 61m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: warning, state: paused}
            exp_annotations:
              summary: A rollout has waited an hour for a person. See `muster rollout list`.

  - interval: 1m
    input_series:
      - series: muster_gate_samples_total{job="muster", instance="a", result="failed"}
        values: 0+4x20
      - series: muster_gate_samples_total{job="muster", instance="a", result="error"}
        values: 0x9 1+1x10
    alert_rule_test:
      - {alertname: MusterGateQueriesFailing, eval_time: 10m}
      - alertname: MusterGateQueriesFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: warning, result: error}
            exp_annotations:
              summary: Gates get no answer from Prometheus, which pauses their rollouts.

  - interval: 1m
    input_series:
      - series: muster_gate_missing_hosts_total{job="muster", instance="a"}
        values: 0x9 3x10
      - series: muster_gate_samples_total{job="muster", instance="a", result="inconclusive"}
        values: 0x9 1x10
    alert_rule_test:
      - {alertname: MusterGateHostsMissing, eval_time: 9m}
      - {alertname: MusterComparisonInconclusive, eval_time: 9m}
      - alertname: MusterGateHostsMissing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: warning}
            exp_annotations:
              summary: Hosts stopped reporting after a rollout changed them. `muster rollout show` names them.
      - alertname: MusterComparisonInconclusive
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: warning, result: inconclusive}
            exp_annotations:
              summary: A comparison had too little data, which pauses its rollout. See `muster rollout list`.

  - interval: 1m
    input_series:
      - series: muster_nodes_drifted{job="muster", instance="a"}
        values: 0x9 3x70
    alert_rule_test:
      - {alertname: MusterNodesDrifted, eval_time: 65m}
      - alertname: MusterNodesDrifted
        eval_time: 71m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: info}
            exp_annotations:
              summary: Some nodes differ from their playbook.

  - interval: 1m
    input_series:
      - series: muster_queue_depth{job="muster", instance="a"}
        values: 5x9 0 5x20
    alert_rule_test:
      - {alertname: MusterQueueBacklog, eval_time: 20m}
      - alertname: MusterQueueBacklog
        eval_time: 27m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: warning}
            exp_annotations:
              summary: Jobs have been waiting to start for 15 minutes.

  - interval: 1m
    input_series:
      - series: muster_plugin_restarts_total{job="muster", instance="a", plugin="acme.tools"}
        values: 0x4 1x14 2+1x10
    alert_rule_test:
      - {alertname: MusterPluginCrashing, eval_time: 15m}
      - alertname: MusterPluginCrashing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: warning, plugin: acme.tools}
            exp_annotations:
              summary: A plugin keeps crashing.

  - interval: 1m
    input_series:
      - series: grpc_server_handled_total{job="muster", instance="a", grpc_service="muster.api.v1.NodeService", grpc_code="NotFound"}
        values: 0+5x20
      - series: grpc_server_handled_total{job="muster", instance="a", grpc_service="muster.api.v1.NodeService", grpc_code="Internal"}
        values: 0x9 1x10
    alert_rule_test:
      - {alertname: MusterServerFaults, eval_time: 9m}
      - alertname: MusterServerFaults
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: warning}
            exp_annotations:
              summary: Calls fail with the server's own faults. Its log has the causes.

  - interval: 1m
    input_series:
      - series: muster_access_refusals_total{job="muster", instance="a", code="Unauthenticated"}
        values: 0+6x19 120+300x30
    alert_rule_test:
      - {alertname: MusterCallsRefused, eval_time: 19m}
      - alertname: MusterCallsRefused
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: muster, instance: a, severity: warning}
            exp_annotations:
              summary: More than one call a second is refused. A client may hold a revoked token.
