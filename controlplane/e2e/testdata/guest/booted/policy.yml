# Changes that rebuild the policy, which is slow.
- hosts: all
  gather_facts: false
  tasks:
    - seboolean: {name: allow_execheap, state: true, persistent: true}
      loop: [first, again]
      register: kept
    - command: setsebool allow_execheap off
    - seboolean: {name: allow_execheap, state: true, persistent: true}
      register: drifted
    - shell: getsebool allow_execheap; grep execheap /var/lib/selinux/default/active/booleans.local
      register: shown
    # Red Hat's policy has this rule, and Debian's only one for a regular file.
    - sefcontext: {target: /etc/localtime, ftype: l, setype: locale_t}
      loop: [first, again]
      register: rule
    - timezone: {name: Asia/Tokyo}
    - command: stat -c %C /etc/localtime
      register: link
    - assert:
        that:
          - kept.results | map(attribute='changed') == [true, false]
          - drifted is changed
          - shown.stdout_lines == ['allow_execheap --> on', 'allow_execheap=1']
          - rule.results | map(attribute='changed') == [true, false]
          - link.stdout == 'system_u:object_r:locale_t:s0'
