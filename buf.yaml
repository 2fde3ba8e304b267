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
  use: [FILE, FIELD_NO_DELETE_UNLESS_NUMBER_RESERVED]
  # A field of the stream that nothing reads may go, if its number stays reserved.
  ignore_only:
    FIELD_NO_DELETE: [proto/muster/executor/v1/executor.proto]
  # These are no part of the API. Tests hold the journal to what earlier releases have stored.
  ignore:
    - proto/muster/api/v1/replica.proto
    - proto/muster/api/v1/rollout_journal.proto
    - proto/muster/api/v1/rollout_worker.proto
    - proto/muster/journal
    - proto/muster/worker
