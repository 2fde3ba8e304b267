- name: Services
  hosts: all
  gather_facts: false
  tasks:
    - copy:
        dest: /etc/systemd/system/own.service
        content: |
          [Service]
          ExecStartPre=/bin/sh -c 'echo start >>/run/own.log'
          ExecStart=/bin/sleep infinity
          ExecReload=/bin/sh -c 'echo reload >>/run/own.log'
          ExecStopPost=/bin/sh -c 'echo stop >>/run/own.log'
          [Install]
          WantedBy=multi-user.target
    - copy: {dest: /etc/systemd/system/broken.service, content: "[Service]\nType=oneshot\nExecStart=/bin/false\n"}
    - systemd_service: {daemon_reload: true}
    - systemd_service: {name: own, state: "{{ item }}", enabled: true}
      loop: [started, started, reloaded, restarted]
      register: up
    - systemd_service: {name: broken, state: started}
      register: broken
      ignore_errors: true
    - service_facts:
    - service: {name: own, state: "{{ item }}", enabled: false}
      loop: [stopped, stopped, reloaded, stopped]
      register: down
    - service: {name: missing, state: started}
      register: missing
      ignore_errors: true
    - shell: cat /run/own.log; systemctl is-enabled own; rm /run/own.log /etc/systemd/system/own.service
      register: shown
    - assert:
        that:
          - up.results | map(attribute='changed') == [true, false, true, true]
          - up.results[1].status.ActiveState == 'active'
          - down.results | map(attribute='changed') == [true, false, true, true]
          - shown.stdout.split() == ['start', 'reload', 'stop', 'start', 'stop', 'start', 'stop', 'disabled']
          - broken is failed
          - "'Could not find the requested service missing' in missing.msg"
          - "ansible_facts.services['own.service'] == dict(name='own.service', state='running', status='enabled', source='systemd')"
          - ansible_facts.services['broken.service'].status == 'failed'
          - ansible_facts.services['firewalld.service'].status == 'disabled'

- name: Kernel modules and mounts
  hosts: all
  gather_facts: false
  tasks:
    - modprobe: {name: dummy, params: numdummies=2, state: "{{ item }}"}
      loop: [present, present]
      register: loaded
    - command: ls /sys/class/net
      register: interfaces
    - modprobe: {name: dummy, state: absent}
      loop: [first, again]
      register: unloaded
    - modprobe: {name: ext4}
      register: built_in
    - modprobe: {name: no_such_module}
      register: missing
      ignore_errors: true
    - shell: truncate -s 16M /var/tmp/disk; mke2fs -q -F -t ext4 /var/tmp/disk
    - mount: {path: /mnt/own, src: /var/tmp/disk, fstype: ext4, opts: "{{ item }}", state: mounted}
      loop: [loop, loop, "loop,ro"]
      register: mounted
    # The first process must see it too, and not only the executor.
    - command: findmnt --task 1 --noheadings --output OPTIONS /mnt/own
      register: options
    - mount: {path: /mnt/own, state: absent}
      loop: [first, again]
      register: unmounted
    - command: restorecon -n -v /etc/fstab
      register: mislabelled
    - assert:
        that:
          - loaded.results | map(attribute='changed') == [true, false]
          - "'dummy1' in interfaces.stdout_lines"
          - unloaded.results | map(attribute='changed') == [true, false]
          - built_in is not changed
          - missing is failed
          - mounted.results | map(attribute='changed') == [true, false, true]
          - options.stdout.startswith('ro,')
          - unmounted.results | map(attribute='changed') == [true, false]
          - mislabelled.stdout == ''
