package modules_test

var bridgeCases = []contractCase{
	{
		name:    "key=value",
		changes: "run the module flag",
		returns: `"said": "it's"`,
		then:    "test -f f",
		task: `_bridge "name": "flag", "style": "key_value", "interpreter": "/bin/sh", "predicts": true, "args": {"path": "@/f", "say": "it's"},
			"content": ". $1; c=false; [ -e $path ] || { c=true; [ $_ansible_check_mode = True ] || touch $path; }; printf '{\"changed\": %s, \"said\": \"%s\"}' $c \"$say\""`,
	},
}
