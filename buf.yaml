version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  except:
    # Streams carry frames in both directions, so they are named by sender.
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use: [FILE]
