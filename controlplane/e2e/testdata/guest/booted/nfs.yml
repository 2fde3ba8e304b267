# The guest mounts a directory from itself.
- hosts: all
  gather_facts: false
  tasks:
    - file: {path: /srv/export, state: directory}
    - copy: {dest: /etc/exports, content: "/srv/export 127.0.0.1(rw,no_root_squash,no_subtree_check)\n"}
    - copy: {dest: /etc/nfs.conf.d/own.conf, content: "[nfsd]\ngrace-time=10\nlease-time=10\n"}
    - service: {name: nfs-server, state: started}
    - mount: {path: /mnt/nfs, src: "127.0.0.1:/srv/export", fstype: nfs4, state: ephemeral}
    - copy: {dest: /mnt/nfs/file, content: x, setype: etc_t}
      loop: [first, again]
      register: labelled
    - acl: {path: /mnt/nfs/file, etype: user, entity: "1000", permissions: rx, use_nfsv4_acls: true, state: "{{ item }}"}
      loop: [present, present, absent, absent]
      register: listed
    - mount: {path: /mnt/nfs, state: unmounted}
    - service: {name: nfs-server, state: stopped}
    - assert:
        that:
          - labelled.results | map(attribute='changed') == [true, false]
          - listed.results | map(attribute='changed') == [true, false, true, false]
          - "'A::1000:rxtcy' in listed.results[0].acl"
          - "'A::1000:rxtcy' not in listed.results[2].acl"
