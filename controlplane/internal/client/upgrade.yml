# What `muster node upgrade` rolls out. Its snapshot holds executors/linux-ARCH, and their digests in executors.json.
# The nodes run the last release, so the tasks keep to the modules that it has.
- name: Upgrade executors
  hosts: enrolled
  gather_facts: false
  vars_files: [executors.json]
  vars:
    muster_platform: "{{ muster_platforms.get(muster_machine.stdout, muster_machine.stdout | lower | replace(' ', '-')) }}"
    muster_platforms:
      Linux x86_64: linux-amd64
      Linux aarch64: linux-arm64
      Linux i686: linux-386
      Linux armv6l: linux-arm
      Linux armv7l: linux-arm
      Linux loongarch64: linux-loong64
    muster_staged: "{{ muster_link.stat.lnk_target | regex_replace(' [(]deleted[)]$', '') }}.new"
  tasks:
    - name: Find the platform
      command: uname -sm
      register: muster_machine
      changed_when: false

    - name: Look for its executor
      when: muster_platform not in muster_digests
      fail:
        msg: there is no executor for {{ muster_platform }}; put muster-executor-{{ muster_platform }} beside muster, or in --executors

    - name: Measure the running executor
      stat: {path: /proc/self/exe, follow: true, checksum_algorithm: sha256, get_mime: false, get_attributes: false}
      register: muster_running

    - when: muster_running.stat.checksum != muster_digests[muster_platform]
      block:
        - name: Find its file
          stat: {path: /proc/self/exe, get_mime: false, get_attributes: false}
          register: muster_link

        - block:
            - name: Send the new executor
              copy: {src: "executors/{{ muster_platform }}", dest: "{{ muster_staged }}", mode: "{{ muster_running.stat.mode }}"}

            - name: Check that it can connect
              command: {argv: ["{{ muster_staged }}", internal-upgrade, check], expand_argument_vars: false}
              changed_when: false

            # The restart follows in the background. On a slow node it may cut this task short, or the
            # first of the two below, which is why only the last is believed when it fails.
            - name: Replace the running executor
              command: {argv: ["{{ muster_staged }}", internal-upgrade, replace], expand_argument_vars: false}
              ignore_errors: true

            - name: Wait for the node to return
              wait_for_connection: {delay: 3, timeout: 180}

            - name: Confirm that the new executor runs
              command: {argv: ["{{ muster_staged }}", internal-upgrade, confirm], expand_argument_vars: false}
              register: muster_confirmed
              changed_when: false
              failed_when: false
              ignore_errors: true

            - name: Ask again what became of it
              when: muster_confirmed.rc | default(1) != 0
              command: {argv: ["{{ muster_staged }}", internal-upgrade, confirm], expand_argument_vars: false}
              changed_when: false
          always:
            - name: Tidy up
              file: {path: "{{ muster_staged }}", state: absent}
              changed_when: false
