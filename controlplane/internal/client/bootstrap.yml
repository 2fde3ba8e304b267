# What `muster node bootstrap` does on each host. It sets the variable muster_bootstrap.
- name: Enrol nodes
  hosts: all
  gather_facts: false
  vars:
    muster_program: "{{ muster_bootstrap.prefix }}/usr/local/bin/muster-executor"
    muster_identity: "{{ muster_bootstrap.prefix }}/var/lib/muster-executor"
    muster_unit: "{{ muster_bootstrap.prefix }}/etc/systemd/system/muster-executor.service"
  tasks:
    # There, systemctl starts nothing and reports success.
    - name: Refuse to start a service in a chroot
      when: muster_bootstrap.start and ansible_connection.endswith('chroot')
      fail: {msg: "No service can be started in a chroot. Pass --no-start, and mount /proc there."}

    - name: Make the directories
      file: {path: "{{ item | dirname }}", state: directory}
      loop: ["{{ muster_program }}", "{{ muster_identity }}", "{{ muster_unit }}"]

    # The executor that runs this task is already the right one for the node.
    - name: Install the executor
      copy: {src: /proc/self/exe, remote_src: true, dest: "{{ muster_program }}", mode: "0755"}
      register: muster_installed

    - name: Join the server
      command:
        argv:
          - "{{ muster_program }}"
          - join
          - --enrol-only
          - --data={{ muster_identity }}
          - --server={{ muster_bootstrap.server }}
          - --name={{ inventory_hostname }}
          - --token-file=-
        stdin: "{{ muster_bootstrap.token }}"
      register: muster_joined
      changed_when: muster_joined.stdout.startswith('joined')

    # A policy confines programs such as mke2fs when a service starts them, and not when an unconfined login does.
    - name: Find out whether the service can have this login's SELinux context
      when: muster_bootstrap.start
      shell: |
        context=$(id -Z 2>/dev/null | grep :unconfined_t:) || exit 0
        systemd-run --quiet --wait --collect --property SELinuxContext="$context" \
          {{ muster_program | quote }} agent --help || exit 0
        echo "$context"
      register: muster_context
      changed_when: false

    - name: Install the service unit
      copy:
        dest: "{{ muster_unit }}"
        mode: "0644"
        content: |
          [Unit]
          Description=muster executor
          Wants=network-online.target
          After=network-online.target

          [Service]
          ExecStart={{ muster_program }} agent --data {{ muster_identity }}
          # Gives tasks HOME, USER and LOGNAME, as a login would.
          User=root
          {% if muster_context.stdout | default('') %}
          SELinuxContext=-{{ muster_context.stdout }}
          {% endif %}
          Restart=always
          RestartSec=5
          # Daemons that tasks start share this unit's control group, and must outlive a restart.
          KillMode=process
          OOMPolicy=continue
          TasksMax=infinity

          [Install]
          WantedBy=multi-user.target
      register: muster_described

    # A run that was cut short may have left the unit written, but not yet loaded or enabled.
    - name: Enable the service
      when: muster_bootstrap.start
      command: systemctl {{ item }}
      loop: [daemon-reload, enable muster-executor]
      changed_when: false

    - name: Start the service
      when: muster_bootstrap.start
      vars:
        muster_stale: "{{ muster_installed is changed or muster_joined is changed or muster_described is changed }}"
      command: systemctl {{ 'restart' if muster_stale else 'start' }} muster-executor
      changed_when: muster_stale
