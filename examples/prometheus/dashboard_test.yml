# What each query of dashboard.json answers, with 5m for $__rate_interval.
tests:
  - interval: 1m
    input_series:
      - {series: 'muster_nodes_connected{job="muster", instance="a"}', values: 97x10}
      - {series: 'muster_nodes_enrolled{job="muster", instance="a"}', values: 100x10}
      - {series: 'muster_nodes_held{job="muster", instance="a"}', values: 2x10}
      - {series: 'muster_nodes_drifted{job="muster", instance="a"}', values: 4x10}
      - {series: 'muster_rollouts_stalled{job="muster", instance="a"}', values: 1x10}
      - {series: 'muster_frozen{job="muster", instance="a"}', values: 1x10}
      - {series: 'muster_queue_depth{job="muster", instance="a"}', values: 5x10}
      - {series: 'muster_rollouts{job="muster", instance="a", state="running"}', values: 1x10}
      - {series: 'muster_rollouts{job="muster", instance="a", state="paused"}', values: 2x10}
      - {series: 'muster_node_connections_total{job="muster", instance="a"}', values: 0+120x10}
      - {series: 'muster_rollouts_finished_total{job="muster", instance="a", state="succeeded"}', values: 0+15x10}
      - {series: 'muster_waves_total{job="muster", instance="a", state="passed"}', values: 0+30x10}
      - {series: 'muster_wave_duration_seconds_bucket{job="muster", instance="a", le="1"}', values: 0+540x10}
      - {series: 'muster_wave_duration_seconds_bucket{job="muster", instance="a", le="2"}', values: 0+600x10}
      - {series: 'muster_wave_duration_seconds_bucket{job="muster", instance="a", le="+Inf"}', values: 0+600x10}
      - {series: 'muster_gate_samples_total{job="muster", instance="a", result="failed"}', values: 0+60x10}
      - {series: 'muster_gate_missing_hosts_total{job="muster", instance="a"}', values: 0+120x10}
      - {series: 'muster_task_results_total{job="muster", instance="a", status="ok"}', values: 0+600x10}
      - {series: 'muster_module_duration_seconds_bucket{job="muster", instance="a", le="1", module="copy"}', values: 0+540x10}
      - {series: 'muster_module_duration_seconds_bucket{job="muster", instance="a", le="2", module="copy"}', values: 0+600x10}
      - {series: 'muster_module_duration_seconds_bucket{job="muster", instance="a", le="+Inf", module="copy"}', values: 0+600x10}
      - {series: 'muster_plugin_duration_seconds_bucket{job="muster", instance="a", le="1", action="banner"}', values: 0+540x10}
      - {series: 'muster_plugin_duration_seconds_bucket{job="muster", instance="a", le="2", action="banner"}', values: 0+600x10}
      - {series: 'muster_plugin_duration_seconds_bucket{job="muster", instance="a", le="+Inf", action="banner"}', values: 0+600x10}
      - {series: 'muster_plugin_restarts_total{job="muster", instance="a", plugin="acme.tools"}', values: 0+15x10}
      - {series: 'muster_guard_skips_total{job="muster", instance="a", guard="not_if"}', values: 0+180x10}
      - {series: 'muster_redactions_total{job="muster", instance="a"}', values: 0+240x10}
      - {series: 'grpc_server_handled_total{job="muster", instance="a", grpc_code="OK", grpc_service="muster.api.v1.NodeService"}', values: 0+300x10}
      - {series: 'grpc_server_handled_total{job="muster", instance="a", grpc_code="OK", grpc_service="other.Service"}', values: 0+6000x10}
      - {series: 'grpc_server_handling_seconds_bucket{job="muster", instance="a", le="1", grpc_method="ListNodes", grpc_type="unary", grpc_service="muster.api.v1.NodeService"}', values: 0+540x10}
      - {series: 'grpc_server_handling_seconds_bucket{job="muster", instance="a", le="2", grpc_method="ListNodes", grpc_type="unary", grpc_service="muster.api.v1.NodeService"}', values: 0+600x10}
      - {series: 'grpc_server_handling_seconds_bucket{job="muster", instance="a", le="+Inf", grpc_method="ListNodes", grpc_type="unary", grpc_service="muster.api.v1.NodeService"}', values: 0+600x10}
      - {series: 'muster_access_refusals_total{job="muster", instance="a", code="Unauthenticated"}', values: 0+60x10}
    promql_expr_test:
      - expr: sum(muster_nodes_connected)
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 97}]
      - expr: max(muster_nodes_enrolled) - sum(muster_nodes_connected)
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 3}]
      - expr: max(muster_nodes_held)
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 2}]
      - expr: max(muster_nodes_drifted)
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 4}]
      - expr: sum(max by (state) (muster_rollouts{state=~"paused|awaiting_approval"}))
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 2}]
      - expr: max(muster_queue_depth)
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 5}]
      - expr: max(muster_nodes_enrolled)
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 100}]
      - expr: sum(rate(muster_node_connections_total[5m]))
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 2}]
      - expr: max by (state) (muster_rollouts)
        eval_time: 10m
        exp_samples: [{labels: '{state="running"}', value: 1}, {labels: '{state="paused"}', value: 2}]
      - expr: max(muster_rollouts_stalled)
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: max(muster_frozen)
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: sum by (state) (increase(muster_rollouts_finished_total[5m]))
        eval_time: 10m
        exp_samples: [{labels: '{state="succeeded"}', value: 75}]
      - expr: sum by (state) (increase(muster_waves_total[5m]))
        eval_time: 10m
        exp_samples: [{labels: '{state="passed"}', value: 150}]
      - expr: histogram_quantile(0.95, sum by (le) (rate(muster_wave_duration_seconds_bucket[5m])))
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 1.5}]
      - expr: sum by (result) (rate(muster_gate_samples_total[5m]))
        eval_time: 10m
        exp_samples: [{labels: '{result="failed"}', value: 1}]
      - expr: sum(rate(muster_gate_missing_hosts_total[5m]))
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 2}]
      - expr: sum by (status) (rate(muster_task_results_total[5m]))
        eval_time: 10m
        exp_samples: [{labels: '{status="ok"}', value: 10}]
      - expr: histogram_quantile(0.95, sum by (le, module) (rate(muster_module_duration_seconds_bucket[5m])))
        eval_time: 10m
        exp_samples: [{labels: '{module="copy"}', value: 1.5}]
      - expr: histogram_quantile(0.95, sum by (le, action) (rate(muster_plugin_duration_seconds_bucket[5m])))
        eval_time: 10m
        exp_samples: [{labels: '{action="banner"}', value: 1.5}]
      - expr: sum by (plugin) (increase(muster_plugin_restarts_total[5m]))
        eval_time: 10m
        exp_samples: [{labels: '{plugin="acme.tools"}', value: 75}]
      - expr: sum by (guard) (rate(muster_guard_skips_total[5m]))
        eval_time: 10m
        exp_samples: [{labels: '{guard="not_if"}', value: 3}]
      - expr: sum(rate(muster_redactions_total[5m]))
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 4}]
      - expr: sum by (grpc_code) (rate(grpc_server_handled_total{grpc_service=~"muster[.].+"}[5m]))
        eval_time: 10m
        exp_samples: [{labels: '{grpc_code="OK"}', value: 5}]
      - expr: histogram_quantile(0.95, sum by (le, grpc_method) (rate(grpc_server_handling_seconds_bucket{grpc_service=~"muster[.].+", grpc_type="unary"}[5m])))
        eval_time: 10m
        exp_samples: [{labels: '{grpc_method="ListNodes"}', value: 1.5}]
      - expr: sum by (code) (rate(muster_access_refusals_total[5m]))
        eval_time: 10m
        exp_samples: [{labels: '{code="Unauthenticated"}', value: 1}]
