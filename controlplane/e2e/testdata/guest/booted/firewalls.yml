# The run must outlast each firewall's start, and the kernel must then hold the rule.
- hosts: all
  gather_facts: false
  tasks:
    # Debian's policy does not let firewalld answer a login on D-Bus, whatever the client.
    - command: setenforce 0
    - service: {name: firewalld, state: started}
    - firewalld: {port: 8080/tcp, state: enabled, permanent: true, immediate: true}
      loop: [first, again]
      register: opened
    - command: nft list chain inet firewalld filter_IN_public_allow
      register: chain
    - service: {name: firewalld, state: stopped}
    - command: setenforce 1
    - firewalld: {port: 8080/tcp, state: disabled, permanent: true}
      register: closed
    - ufw: {rule: allow, port: 22, proto: tcp, log: true}
      loop: [first, again]
      register: allowed
    - ufw: {state: enabled}
    - command: iptables -S ufw-user-input
      register: rules
    - ufw: {state: reset}
    - assert:
        that:
          - opened.results | map(attribute='changed') == [true, false]
          - "'tcp dport 8080' in chain.stdout"
          - closed is changed and 'offline operation' in closed.msg
          - allowed.results | map(attribute='changed') == [true, false]
          - "'--dport 22 -j ACCEPT' in rules.stdout"
