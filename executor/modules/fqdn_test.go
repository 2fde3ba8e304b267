package modules_test

import (
	"net"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/musterfleet/muster/proto/value"
)

// serveDNS knows web1.dns.test, whose address is called host-9.reverse.test, and bare.dns.test, whose has no name.
func serveDNS(conn net.PacketConn) {
	records := map[string]dnsmessage.ResourceBody{
		"web1.dns.test. TypeA":            &dnsmessage.AResource{A: [4]byte{127, 0, 0, 9}},
		"bare.dns.test. TypeA":            &dnsmessage.AResource{A: [4]byte{127, 0, 0, 8}},
		"9.0.0.127.in-addr.arpa. TypePTR": &dnsmessage.PTRResource{PTR: dnsmessage.MustNewName("host-9.reverse.test.")},
	}
	packet := make([]byte, 1500)
	for {
		size, client, err := conn.ReadFrom(packet)
		var message dnsmessage.Message
		if err != nil || message.Unpack(packet[:size]) != nil {
			return
		}
		question := message.Questions[0]
		message.Response = true
		message.RecursionAvailable = true
		if body, known := records[question.Name.String()+" "+question.Type.String()]; known {
			header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
			message.Answers = []dnsmessage.Resource{{Header: header, Body: body}}
		}
		if question.Name.String() != "slow.dns.test." {
			reply, _ := message.Pack()
			_, _ = conn.WriteTo(reply, client)
		}
	}
}

// Ansible's fqdn is what Python's getfqdn returns.
func TestFQDNIsPythons(t *testing.T) {
	if movedToRoot(t, "python3 getent ip") {
		return
	}
	s := newSandbox(t, `ip link set lo up; rm -f /etc/resolv.conf; printf 'nameserver 127.0.0.1\nsearch dns.test\n' >/etc/resolv.conf`)
	conn, err := net.ListenPacket("udp", "127.0.0.1:53")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	go serveDNS(conn)
	const task = `setup "gather_subset": ["!all", "!min", "platform"]`
	for _, c := range []struct{ name, sources, hosts, want string }{
		{"web1", "files dns", "", "host-9.reverse.test"},
		{"web1", "files", "", "web1"},
		{"bare", "files dns", "", "bare"},
		{"bare.dns.test", "files dns", "", "bare.dns.test"},
		{"web1", "files dns", "127.0.1.1 web1.hosts.test web1", "web1.hosts.test"},
		{"web1", "files dns", "127.0.1.1 web1", "web1"},
		{"web1", "files dns", "127.0.1.1 WEB1 other alias.hosts.test # x.y", "alias.hosts.test"},
		{"web1", "dns files", "127.0.1.1 web1.hosts.test web1", "host-9.reverse.test"},
		{"web1", "files dns", "127.0.0.1 localhost localhost.localdomain\n127.0.0.1 web1", "localhost.localdomain"},
		{"web1", "files dns", "192.0.2.1 far.hosts.test web1\n127.0.1.1 near.hosts.test web1", "near.hosts.test"},
		{"web1", "files dns", "127.0.1.1 four.hosts.test web1\n::1 six.hosts.test web1", ""}, // If there is IPv6.
	} {
		s.sh("hostname " + c.name + "; echo 'hosts: " + c.sources + "' >/etc/nsswitch.conf; echo '" + c.hosts + "' >/etc/hosts")
		python := s.sh("python3 -Ic 'import socket; print(socket.getfqdn())'")
		_, domain, _ := strings.Cut(python, ".")
		facts := value.MapFromProto(s.run(task).GetFacts())
		if facts.Text("ansible_fqdn") != python || facts.Text("ansible_domain") != domain || c.want != "" && python != c.want {
			t.Errorf("%+v: fqdn is %q, domain %q, and Python says %q", c, facts.Text("ansible_fqdn"),
				facts.Text("ansible_domain"), python)
		}
	}

	s.sh("hostname slow")
	result := s.run(task + `, "gather_timeout": 3`)
	if value.MapFromProto(result.GetFacts()).Text("ansible_fqdn") != "slow" || len(result.GetWarnings()) != 1 {
		t.Errorf("with a silent resolver: %v", result)
	}
}
