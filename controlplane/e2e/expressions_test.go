package e2e

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
)

// grammar gives the ways to write an expression of each sort. Its leaves hold no $sort.
var grammar = map[string]struct{ leaves, forms string }{
	"text": {
		`'' ; 'a' ; 'Hello World' ; '  pad  ' ; 'a,b,,c' ; 'né à Zürich' ; '10' ; '-3.50' ; '0x1F' ; 'yes' ; 'off' ; 'null' ; '1.10.2' ; "it's" ; 'say "hi"' ;
		'/etc/nginx/site.conf' ; 'a/b.tar.gz' ; 'key: value' ; '<b>x & y</b>' ; 'ß İ ǆ' ; '日本語' ; 'foo_bar-baz qux' ; '#tag' ; '- x' ; '1e3' ; '007' ; '2 KB' ; '~' ;
		'https://u:p@example.org:8443/a b?q=1#f' ; lines ; sentence ; tabbed`,
		`$text | upper ; $text | lower ; $text | title ; $text | capitalize ; $text | trim ; $text | trim($char) ; $text | reverse ; $text | center($small) ;
		$text | replace($char, $text) ; $text | replace($char, 'X', $small) ; $text | truncate($small + 3, $bool, '..', 0) ; $text | wordwrap($small + 1) ;
		$text | indent($small, $bool, $bool) ; $text | comment ; $text | comment('c') ; $text | comment('xml') ; $text | comment(decoration=$char, postfix_count=$small) ;
		$text | quote ; $text | b64encode ; $text | b64encode | b64decode ; $text | hash('md5') ; $text | checksum ; $text | to_uuid ; $text | urlencode ; $text | urldecode ;
		$text | basename ; $text | dirname ; $text | normpath ; $text | win_basename ; $text | relpath('/etc') | basename ; $texts | path_join ; $text | regex_escape ;
		$text | regex_replace($pattern, $char) ; $text | regex_replace('(\\w)(\\w)', '\\2\\1', count=$small) ; $text | regex_search($pattern) | default('', true) ;
		$text | regex_replace($pattern, '-', ignorecase=$bool, multiline=$bool) ; $text | escape ~ "" ; $text | striptags ; $text | urlize ;
		$text | urlize($small, $bool, '_blank') ;
		$text ~ $any ; $text + $text ; $text * $small ; $text[$int:] ; $text[:$int] ; $text[::$int or 1] ; $texts | join($char) ; $list | join ; $char.join($texts) ;
		$text.strip($char) ; $text.lstrip() ; $text.rstrip() ; $text.swapcase() ; $text.title() ; $text.casefold() ; $text.zfill($small) ; $text.ljust($small, '.') ;
		$text.rjust($small) ; $text.center($small, '*') ; $text.expandtabs($small) ; $text.removeprefix($char) ; $text.removesuffix($char) ; $text.replace($char, '') ;
		'%s|%r' % ($any, $any) ; '%5d|%-5d|%05d|%x' % ($int, $int, $int, $int) ; '%.2f|%e|%g' % ($float, $float, $float) ; '%-8s|%.3s' | format($text, $text) ;
		'{}|{!r}'.format($any, $any) ; '{:>8}|{:^7}|{:*<6}'.format($text, $int, $text) ; '{:,}|{:08.3f}|{:+}|{:b}|{:.1%}'.format($int, $float, $int, $int, $float) ;
		$any | string ; $any | type_debug ; $any | to_json ; $any | to_json(ensure_ascii=false, sort_keys=true) ; $any | to_nice_json ; $any | to_nice_json(indent=$small) ;
		$any | tojson ~ "" ; $any | to_yaml ; $any | to_nice_yaml ; $any | to_nice_yaml(indent=2, width=20) ; $any | to_yaml(default_flow_style=false, sort_keys=false) ;
		[$any, people, $any, {'again': $records}] | to_nice_yaml ; $any | pprint ; $int | abs | human_readable ; $int | abs | filesizeformat($bool) ; $map | urlencode ; $map | xmlattr ; $bool | ternary($text, $text) ;
		$text if $bool else $text ; $text or $text ; $text and $text ; missing | default($text) ; $text | default($text, true) ; $texts | first ; $texts | max ;
		'%Y-%m-%d %H:%M' | strftime($int, utc=true) ; ('2024-02-28' | to_datetime('%Y-%m-%d')).strftime('%j %a %b')`,
	},
	"char": {`'a' ; 'o' ; ' ' ; ',' ; '.' ; '/' ; '-' ; 'é' ; 'l'`, ``},
	"pattern": {
		`'^.' ; '\\s+' ; '[aeiou]' ; '\\d+' ; '(?<=a).' ; '(.)\\1' ; '\\b\\w' ; '.$' ; 'o*' ; '(?i)H|W' ; '[^\\w]' ; 'l(?!l)'`,
		``,
	},
	"small": {`0 ; 1 ; 2 ; 3 ; 4 ; 7 ; 12`, ``},
	"int": {
		`0 ; 1 ; 2 ; 3 ; -1 ; -2 ; -7 ; 10 ; 255 ; 1024 ; 1234567`,
		`$int + $int ; $int - $int ; $int * $int ; $int // $int ; $int % $int ; $int ** $small ; -$int ; $int | abs ; $text | int ; $text | int($int, 16) ; $float | int ; $bool | int ;
		$text | length ; $text | wordcount ; $list | length ; $map | count ; $ints | sum ; $ints | min ; $ints | max ; $ints | last ; $ints[$int] ; $ints.index($int) ;
		$text.find($char) ; $text.rfind($char) ; $text.count($char) ; $records | sum(attribute='n') ; $map.get($char, $small) | int ; $int | round($int) | int ; $text | human_to_bytes`,
	},
	"float": {
		`0.0 ; 0.1 ; 0.5 ; 1.5 ; 2.5 ; -2.675 ; 3.14159 ; 100.0 ; 1e-05 ; 1e16 ; 123456.789`,
		`$float + $float ; $float * $int ; $int / $int ; $float // $float ; $float % $float ; $float ** 2 ; $float | abs ; $text | float ; $int | float ; $float | round ;
		$float | round($small) ; $float | round(1, 'ceil') ; $float | round(0, 'floor') ; $small | pow(2) ; $small | root`,
	},
	"bool": {
		`true ; false`,
		`not $any ; $bool and $bool ; $bool or $bool ; $any == $any ; $any != $any ; $int < $float ; $text <= $text ; $ints > $ints ; $int < $int <= $int ; $char in $text ;
		$any in $list ; $char not in $map ; $any is string ; $any is number ; $any is mapping ; $any is iterable ; $any is sequence ; $any is none ; $any is truthy ;
		$text is falsy(convert_bool=true) ; $any is boolean ; $any is integer ; $any is float ; $int is odd ; $int is divisibleby($int) ; $text is lower ; $text is upper ;
		$text is match($pattern) ; $text is search($pattern) ; $text is regex($pattern, ignorecase=true) ; $version is version($version, '>=') ; $version is version($version, 'lt') ;
		$ints is subset($ints) ; $ints is superset($ints) ; $list is any ; $list is all ; $list is contains($any) ; $text is abs ; $text is url ; $text | bool ; $small | bool ;
		$text.startswith($char) ; $text.endswith(($char, $char)) ; $text.isdigit() ; $text.isalpha() ; $text.isalnum() ; $text.isspace() ; $text.istitle() ; $map[$char] is defined`,
	},
	"version": {`'1.0' ; '1.0.0' ; '1.10' ; '1.9.9' ; '2.0' ; '10' ; '1.0.1'`, ``},
	"ints": {
		`[] ; [3, 1, 2] ; [1, 1, 2, 3, 5] ; [0] ; [-1, 10, 255]`,
		`[$int, $int] ; $ints + $ints ; $ints * $small ; $ints[$int:$int] ; $ints | sort(reverse=$bool) ; $ints | unique ; $ints | reverse | list ; range($small) | list ;
		range($small, $small * 3, 2) | list ; $ints | select('odd') | list ; $ints | reject('gt', $int) | list ; $ints | select | list ; $texts | map('length') | list ;
		$ints | union($ints) | sort ; $ints | intersect($ints) | sort ; $ints | difference($ints) | sort ; $ints | symmetric_difference($ints) | sort ;
		$records | map(attribute='n') | list ; [$ints, [$ints]] | flatten ; $ints | shuffle(seed=$text)`,
	},
	"texts": {
		`[] ; ['b', 'A', 'a', 'C'] ; ['one'] ; ['x', 'y', 'x'] ; ['10', '9', '']`,
		`[$text, $text] ; $texts + $texts ; $text.split() ; $text.split($char) ; $text.rsplit($char, 1) ; $text | split($char) ; $text.splitlines() ; $text | list ;
		$text.partition($char) | list ; $text | splitext | list ; $text | regex_findall($pattern) ; $texts | sort ; $texts | sort(case_sensitive=true) ; $texts | unique ;
		$texts | map('upper') | list ; $texts | map('regex_replace', $pattern, '_') | list ; $texts | select('match', $pattern) | list ; $map | list ; $map.keys() | list ;
		$ints | map('string') | list ; $records | map(attribute='name') | list ; $records | map(attribute='tag', default='none') | list`,
	},
	"records": {
		`[] ; people`,
		`$records | sort(attribute='n') ; $records | sort(attribute='name,n', reverse=$bool) ; $records | selectattr('n', '>', $int) | list ; $records | selectattr('tag', 'defined') | list ;
		$records | rejectattr('name', 'search', $pattern) | list ; $records | unique(attribute='n') | list ; $records + [{'name': $text, 'n': $int}] ; $records | map('combine', $map) | list`,
	},
	"list": {
		`[none] ; [1, 'a', none, true, 1.5] ; [[1, 2], [3, [4]]] ; [{}, []]`,
		`$ints ; $texts ; $records ; [$any, $any] ; $list + $list ; $list | flatten(levels=1) ; $list | batch($small + 1) | list ; $list | slice(2, $any) | list ; $list | zip($list) | list ;
		$ints | zip_longest($texts, fillvalue=0) | list ; $ints[:3] | product($texts[:3]) | list ; $ints[:4] | combinations(2) | list ; $ints[:3] | permutations | list ;
		$map | dict2items ; $map | dictsort ; $map | items | list ; $map.items() | list ; $map.values() | list ; $records | groupby('n') | map('list') | list ; $list | unique ;
		$records | subelements('tags', skip_missing=true) ; $texts | map('extract', {'a': 1, 'b': 2, 'x': 3}) | select('defined') | list ; $any | to_yaml | from_yaml_all | list`,
	},
	"map": {
		`{} ; {'a': 1} ; {'o': 'x', 'l': [1, 2], 'a': {'b': none}} ; {'z': true, 'a': {'c': 1.5}, 'l': [2, 3]}`,
		`{$text: $any} ; {'b': $any, 'a': $any} ; $map | combine($map) ; $map | combine($map, recursive=true) ; $map | combine($map, recursive=true, list_merge='append_rp') ;
		$map | combine($map, list_merge='prepend') ; $map | dict2items | items2dict ; dict($texts | zip($list)) ; dict(a=$any) ; $records | items2dict('name', 'n') ;
		$records | rekey_on_member('name', duplicates='overwrite') ; $map | to_json | from_json ; $map | to_nice_yaml | from_yaml ; $text | urlsplit`,
	},
	"any": {
		`none`,
		`$text ; $text ; $int ; $float ; $bool ; $list ; $list ; $map ; $map ; $text | from_yaml ; $list | first ; $map.a | default(none)`,
	},
}

// grammarVariables are those that the leaves name.
const grammarVariables = `
lines: "first line\n\n  second: line\nthird\n"
tabbed: "a\tb\r\nc"
sentence: The quick brown fox, who was well-known to everybody at www.example.org (really), jumps over the lazy dog again and again.
people: [{name: ann, n: 2, tag: x, tags: [p, q]}, {name: Bob, n: 1}, {name: cy, n: 2, tags: []}]
`

var (
	sortName    = regexp.MustCompile(`\$(` + strings.Join(slices.Sorted(maps.Keys(grammar)), "|") + `)\b`)
	alternative = regexp.MustCompile(`\s;\s+`)
)

// generateExpression writes an expression of a sort, at most depth forms deep.
func generateExpression(random *rand.Rand, sort string, depth int) string {
	choices := grammar[sort].forms
	if choices == "" || depth <= 0 && sort != "any" || depth < 0 && random.IntN(8) == 0 {
		choices = grammar[sort].leaves
	}
	all := alternative.Split(choices, -1)
	return sortName.ReplaceAllStringFunc(all[random.IntN(len(all))], func(inner string) string {
		return "(" + generateExpression(random, inner[1:], depth-1-random.IntN(2)) + ")"
	})
}
