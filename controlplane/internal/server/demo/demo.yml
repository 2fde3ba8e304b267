projects:
  - name: payments
    description: A sample service, deployed to directories on this machine.
    upload: sample

groups:
  - name: staging
    description: Settings of the staging environment.
    variables: {stage: staging}
    environment: {DEPLOY_REGION: eu-north}

templates:
  - name: deploy-payments
    description: Rolls a release out to one node, waits for approval, and goes on to the rest.
    project: payments
    playbook: site.yml
    groups: [staging]
    diff: true
    stream: true
    policy: {waves: [1, 100%], approval: anyone}
    survey:
      - {variable: release, kind: text, label: Release, required: true, default: 2.4.1, pattern: '\d+\.\d+\.\d+', help: 'Three numbers, such as 2.4.1.'}
      - {variable: workers, kind: integer, label: Workers on each node, required: true, default: 4, min: 1, max: 64}
      - {variable: expired_token, kind: boolean, label: Pretend that the token has expired, default: false, help: Two nodes then fail and print the token. See what the log makes of that.}
