- name: Remove the automounter
  apt: {name: autofs, state: absent, purge: true}

- name: Remove mDNS
  apt: {name: avahi-daemon, state: absent, purge: true}

- name: Remove the DHCP server
  apt: {name: isc-dhcp-server, state: absent, purge: true}

- name: Remove name servers
  apt: {name: [bind9, dnsmasq], state: absent, purge: true}

- name: Remove FTP servers
  apt: {name: [vsftpd, tftpd-hpa], state: absent, purge: true}

- name: Remove the print server
  apt: {name: cups, state: absent, purge: true}

- name: Remove file servers
  apt: {name: [nfs-kernel-server, samba], state: absent, purge: true}

- name: Remove clients that send passwords in the clear
  apt: {name: [ftp, rsh-client, talk, telnet], state: absent, purge: true}

- name: Remove NIS
  package: {name: nis, state: absent}
  when: "'nis' in ansible_facts.packages"

- name: Remove SNMP
  package: {name: snmpd, state: absent}
  when: "'snmpd' in ansible_facts.packages"

- name: Remove the X server
  package: {name: xserver-common, state: absent}
  when: "'xserver-common' in ansible_facts.packages"

- name: Remove xinetd
  package: {name: xinetd, state: absent}
  when: "'xinetd' in ansible_facts.packages"

- name: Keep sudo installed
  package: {name: sudo}

- name: Install no recommended packages
  copy:
    dest: /etc/apt/apt.conf.d/60hardening
    content: "APT::Install-Recommends \"false\";\n"
    mode: "0644"

- name: List sources that need no signature
  command: grep -rs trusted=yes /etc/apt/sources.list /etc/apt/sources.list.d
  register: unsigned_sources
  changed_when: false
  check_mode: false
  failed_when: unsigned_sources.rc == 0
