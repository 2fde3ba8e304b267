# The example's nodes share one machine, so each has a directory of its own.
shop_dir: "{{ nodes_dir }}/{{ inventory_hostname }}"
retries: 1
