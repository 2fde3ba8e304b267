# The running mode and booleans. Ansible must pass this too. It leaves SELinux enforcing.
- hosts: all
  gather_facts: false
  tasks:
    - command: setenforce 0
    - ansible.posix.selinux: {policy: default, state: enforcing}
      register: enforced
    - ansible.posix.selinux: {policy: default, state: enforcing}
      register: again
    - ansible.posix.seboolean: {name: allow_ptrace, state: true}
      register: turned
    - ansible.posix.seboolean: {name: allow_ptrace, state: true}
      register: turned_again
    - ansible.posix.seboolean: {name: no_such_boolean, state: true}
      register: unknown
      ignore_errors: true
    - shell: getenforce; getsebool allow_ptrace; setsebool allow_ptrace off
      register: shown
    - ansible.posix.selinux: {state: disabled}
      register: disabled
    - shell: getenforce; grep ^SELINUX= /etc/selinux/config
      register: shown_disabled
    - ansible.posix.selinux: {policy: default, state: enforcing}
    - assert:
        that:
          - enforced is changed and not enforced.reboot_required
          - enforced.msg.startswith("SELinux state changed from 'permissive' to 'enforcing'")
          - again is not changed and again.msg == ''
          - turned is changed and turned_again is not changed
          - unknown.msg == 'Failed to determine current state for boolean no_such_boolean'
          - shown.stdout_lines == ['Enforcing', 'allow_ptrace --> on']
          - disabled is changed and disabled.reboot_required and disabled.policy == 'default'
          - shown_disabled.stdout_lines == ['Permissive', 'SELINUX=disabled']
