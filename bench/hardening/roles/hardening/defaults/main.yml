hardening_level: 2
hardening_sections: [kernel, packages, schedulers, ssh, sudo, passwords, accounts, logging, files]
hardening_skipped_rules: [wireless]
hardening_header: Written by the hardening role for {{ inventory_hostname }}.
hardening_banner: |
  {{ ansible_facts.hostname }} is for authorised use only. What you do here is recorded.

hardening_tools: [cron, libpam-pwquality, logrotate, openssh-server, rsyslog, sudo]
hardening_unused_filesystems: [cramfs, freevxfs, hfs, hfsplus, jffs2, udf]
hardening_unused_protocols: [dccp, rds, sctp, tipc]
hardening_is_router: false
hardening_sysctl_file: /etc/sysctl.d/60-hardening.conf
hardening_interfaces: [all, default]

hardening_ssh_group: ssh-users
hardening_ssh_ciphers: [aes256-gcm@openssh.com, aes128-gcm@openssh.com, aes256-ctr, aes128-ctr]
hardening_ssh_macs: [hmac-sha2-512-etm@openssh.com, hmac-sha2-256-etm@openssh.com]
hardening_ssh_key_exchanges: [sntrup761x25519-sha512@openssh.com, curve25519-sha256]
hardening_idle_seconds: 900

hardening_password: {max_days: 365, min_days: 1, warn_days: 7, length: 14, classes: 4, remembered: 24}
hardening_lockout: {attempts: 5, seconds: 900}
hardening_umask: "027"
hardening_admins:
  - {name: admin1, uid: 2001}
  - {name: admin2, uid: 2002}
hardening_unused_accounts: [games, irc, news]

hardening_log_host: logs.example.test
hardening_log_weeks: 12
hardening_watched:
  identity: [/etc/group, /etc/passwd, /etc/gshadow, /etc/shadow]
  privilege: [/etc/sudoers, /etc/sudoers.d]
  network: [/etc/hosts, /etc/issue, /etc/issue.net]
  logins: [/var/log/lastlog, /var/log/wtmp, /var/log/btmp]
