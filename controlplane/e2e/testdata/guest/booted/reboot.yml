# What is meant to last must be there after the reboot, and a handler that was notified before it must still run.
- hosts: all
  gather_facts: false
  tasks:
    - modprobe: {name: dummy, params: numdummies=3, persistent: present}
    - mount: {path: /mnt/kept, src: kept, fstype: tmpfs, state: mounted}
    - shell: echo before $(cat /proc/sys/kernel/random/boot_id) >>/var/tmp/boots
      notify: note the boot
    - reboot: {reboot_timeout: 1800, connect_timeout: 300}
      register: done
    - shell: echo after $(cat /proc/sys/kernel/random/boot_id) >>/var/tmp/boots
    - shell: getenforce; findmnt --noheadings --output SOURCE /mnt/kept; ls -d /sys/module/dummy
      register: shown
    - modprobe: {name: dummy, state: absent, persistent: absent}
    - mount: {path: /mnt/kept, state: absent}
    - assert:
        that:
          - done.rebooted
          - shown.stdout_lines == ['Enforcing', 'kept', '/sys/module/dummy']
  handlers:
    - name: note the boot
      shell: echo handler $(cat /proc/sys/kernel/random/boot_id) >>/var/tmp/boots
