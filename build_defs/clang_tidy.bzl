"""Runs clang-tidy once per source file, cached: ./bazelw build --config=tidy //..."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

def _clang_tidy_impl(target, ctx):
    if CcInfo not in target and ctx.rule.kind not in ("cc_binary", "cc_test"):
        return []
    cc = target[CcInfo].compilation_context
    flags = ctx.actions.args()
    flags.add_all(ctx.fragments.cpp.cxxopts)
    flags.add_all(cc.defines, format_each = "-D%s")
    flags.add_all(cc.includes, before_each = "-I")
    flags.add_all(cc.quote_includes, before_each = "-iquote")
    flags.add_all(cc.system_includes, before_each = "-isystem")
    outs = []
    for src in getattr(ctx.rule.files, "srcs", []):
        if src.is_source and src.extension == "cc":
            out = ctx.actions.declare_file("%s.%s.tidy" % (ctx.label.name, src.basename))
            ctx.actions.run_shell(
                inputs = depset([src, ctx.file._config], transitive = [cc.headers]),
                outputs = [out],
                command = 'clang-tidy-19 --quiet --config-file=%s %s -- "$@" && touch %s' % (ctx.file._config.path, src.path, out.path),
                arguments = [flags],
                mnemonic = "ClangTidy",
                use_default_shell_env = True,
            )
            outs.append(out)
    return [OutputGroupInfo(tidy = depset(outs))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {"_config": attr.label(default = "//:.clang-tidy", allow_single_file = True)},
    fragments = ["cpp"],
)
