# Test with `promtool test rules alerts_test.yml`.
groups:
  - name: muster
    rules:
      - alert: MusterServerDown
        expr: up{job="muster"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The muster server does not answer, so no rollout moves and no gate is watched.

      - alert: MusterNodesDisconnected
        expr: sum by (job) (muster_nodes_connected) < 0.9 * max by (job) (muster_nodes_enrolled)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of the enrolled nodes are disconnected. See `muster node list`.

      - alert: MusterNodesFlapping
        expr: increase(muster_node_connections_total[10m]) > 20 + 5 * muster_nodes_enrolled
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Nodes keep reconnecting. Look for a proxy that cuts streams, or for machines cloned with one identity.

      - alert: MusterNodeCertificateExpiring
        expr: muster_node_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A node has been away so long that its certificate expires within 14 days. Reconnect it, or revoke it.

      - alert: MusterAuthorityExpiring
        expr: muster_authority_expiry_timestamp_seconds - time() < 90 * 86400
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The authority has not renewed its certificate. The server's log says why.

      - alert: MusterRolloutFailed
        expr: increase(muster_rollouts_finished_total{state=~"failed|rolled_back"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A rollout failed or was rolled back. See `muster rollout list`.

      - alert: MusterRolloutStalled
        expr: muster_rollouts_stalled > 0
        labels: {severity: warning}
        annotations:
          summary: A task of a rollout does not end. `muster rollout show` names it and its hosts.

      - alert: MusterSchedulesPaused
        expr: muster_schedules_paused > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No schedule has run since a backup was restored. See `muster rollout schedule resume`.

      - alert: MusterRolloutWaiting
        expr: muster_rollouts{state=~"paused|awaiting_approval"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A rollout has waited an hour for a person. See `muster rollout list`.

      - alert: MusterGateQueriesFailing
        expr: increase(muster_gate_samples_total{result="error"}[10m]) > 2
        labels: {severity: warning}
        annotations:
          summary: Gates get no answer from Prometheus, which pauses their rollouts.

      - alert: MusterGateHostsMissing
        expr: increase(muster_gate_missing_hosts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Hosts stopped reporting after a rollout changed them. `muster rollout show` names them.

      - alert: MusterComparisonInconclusive
        expr: increase(muster_gate_samples_total{result="inconclusive"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A comparison had too little data, which pauses its rollout. See `muster rollout list`.

      - alert: MusterNodesDrifted
        expr: muster_nodes_drifted > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Some nodes differ from their playbook.

      - alert: MusterQueueBacklog
        expr: muster_queue_depth > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Jobs have been waiting to start for 15 minutes.

      - alert: MusterPluginCrashing
        expr: increase(muster_plugin_restarts_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: A plugin keeps crashing.

      - alert: MusterServerFaults
        expr: sum by (job, instance) (increase(grpc_server_handled_total{grpc_service=~"muster[.].+", grpc_code="Internal"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Calls fail with the server's own faults. Its log has the causes.

      - alert: MusterCallsRefused
        expr: sum by (job, instance) (rate(muster_access_refusals_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one call a second is refused. A client may hold a revoked token.
