l: [1, 2]
m: {k: [1]}
half: {a: 1, b: "{{ nope }}"}
day: 2024-02-29
ts: 2024-02-29 10:00:00
via: "{{ l }}"
om: "{{ omit }}"
hen: "{{ egg }}"
egg: "{{ hen }}"
marked: !unsafe "{{ 1 + 1 }}"
who: world
tree: [{n: a, kids: [{n: b, kids: [{n: c}]}, {n: d}]}, {n: e}]
d: {b: 1, a: [true, null], items: shadowed}
quotes: ["it's", 'say "hi"', "both ' and \"", "tab\t", "é", 'back\slash']
xs: [3, 1, 2, 1]
a: {n: {x: 1, l: [1, 2]}, keep: true}
b: {n: {y: 2, l: [2, 3]}}
vms:
  - {name: c, zone: west, cpu: 4, net: {ip: 10.0.0.3}, disks: [d1, d2]}
  - {name: a, zone: east, cpu: 2, net: {ip: 10.0.0.1}, disks: [], spot: true}
  - {name: b, zone: west, cpu: 2, net: {ip: 10.0.0.2}, disks: [d3]}
text: "alpha=1\nBeta=22\ngamma=333\n"
in_yaml: "{{ 'ab12' | regex_replace('(\\d+)', '<\\1>') }}"
in_plain_yaml: '{{ "ab12" | regex_replace("([a-z])(\d)", "\2\1") }}'
words: [pear, fig, apple, fig]
users:
  - {name: ada, uid: 1001, admin: true}
  - {name: bo, uid: 1002, admin: false}
opts: {b: 2, a: 1}
doc:
  name: café
  ports: [80, 443]
  tls: {on_by_default: true, key: null, ratio: 1.0}
  users:
    - {name: ada, groups: [a, b]}
    - {name: bo, groups: []}
  empty: {}
tricky: ["yes", "no", "1", "1.5", "0644", "1e3", "", "null", "~", "a: b", "a:b", "#x", "- x", "*", " pad", "it's", "2024-01-01", "12:30", "two\nlines", "end\n", "tab\t", "y"]
long:
  text: "{{ (['lorem ipsum'] * 9) | join(' ') }}"
ips: [192.24.2.1, host.fqdn, "::1", 10.0.0.0/24, 10.1.2.3/20, "fe80::100/10", "2001:db8:32c:faad::/64", 10.0.0.4/31, 10.0.0.9/255.255.255.0, 127.0.0.1/32]
