version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  except:
    # Streams carry frames in both directions, so they are named by sender.
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
  ignore_only:
    # A replica relays an executor's frames as they are.
    RPC_REQUEST_RESPONSE_UNIQUE: [proto/muster/api/v1/replica.proto, proto/muster/executor/v1/executor.proto]
breaking:
  use: [FILE]
  # Only the public schemas are guarded. Tests hold the others to what the last release stored, and to its executor.
  ignore:
    - proto/muster/api/v1/replica.proto
    - proto/muster/api/v1/rollout_journal.proto
    - proto/muster/api/v1/rollout_worker.proto
    - proto/muster/executor
    - proto/muster/journal
    - proto/muster/worker
