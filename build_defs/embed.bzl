"""Puts device source files into the binary."""

def cc_embed(name, files, **kwargs):
    """Makes the header NAME.h, with a `thunkrt::embedded` string_view for each file.

    Args:
      name: the target and its header.
      files: maps each constant's name to a text file.
      **kwargs: passed to the cc_library.
    """
    lines = ["printf '#pragma once\\n#include <string_view>\\nnamespace thunkrt::embedded {\\n'"]
    for constant, file in files.items():
        lines.append("printf 'inline constexpr std::string_view %s = R\"embedded('; cat $(location %s); echo ')embedded\";'" % (constant, file))
    native.genrule(
        name = name + "_gen",
        srcs = files.values(),
        outs = [name + ".h"],
        cmd = "(%s; echo '}') > $@" % "; ".join(lines),
    )
    native.cc_library(name = name, hdrs = [name + ".h"], **kwargs)
