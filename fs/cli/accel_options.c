#include "fs/cli/accel_options.h"

#include "fs/cli/cli.h"

int accel_options(int argc, char **argv, struct codec_options *out,
		  bool *json_out)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "accel", required_argument, NULL, 'a' },
		{ 0 },
	};
	struct why why;
	int option;

	*out = (struct codec_options){ .accel = ACCEL_AUTO };
	*json_out = false;
	while ((option = cli_option(argc, argv, ":", options)) != -1) {
		if (option == 'j')
			*json_out = true;
		else if (option != 'a')
			return EXIT_USAGE;
		else if (codec_parse_accel(optarg, out, &why))
			return cli_usage(argv[0], "%s", why.text);
	}
	return 0;
}
