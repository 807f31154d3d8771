//! `mpicc` and `mpicxx`, in a small installation of their own.

use crate::sandbox::{IRONRAIL, Sandbox};

/// Installs the program under `prefix`, with a library of one function, and links to the wrappers from elsewhere.
fn install(prefix: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let line = format!(
        r#"set -e; p='{prefix}'; mkdir -p "$p"/{{bin,include,lib}}; ln '{IRONRAIL}' "$p/bin/ironrail"
        ln -s "../$p/bin/ironrail" tools/mpicc; ln -s "../$p/bin/ironrail" tools/mpicxx
        echo 'int answer(void);' >"$p/include/mpi.h"
        echo 'int answer(void) {{ return 42; }}' | cc -shared -fPIC -x c - -o "$p/lib/libmpi_abi.so"
        printf '#include <mpi.h>\nint main(void) {{ return answer(); }}\n' >'my main.c'"#
    );
    sandbox.run(&line).output();
    sandbox
}

#[test]
fn programs_build_and_find_the_library_under_any_prefix() {
    for prefix in ["plain", "with space", "a,b $c"] {
        let sandbox = install(prefix);
        for build in [
            "mpicc 'my main.c' -o main",
            "mpicc -Werror -c 'my main.c' -o main.o && mpicc main.o -o main",
            r#"eval "$(mpicc -show 'my main.c' -o main)""#,
        ] {
            let outcome = sandbox.run(&format!("rm -f main; {build} && ./main"));
            assert_eq!((outcome.code, &*outcome.stderr), (42, ""), "{prefix}: {build}");
        }
    }
}

#[test]
fn queries_are_answered_as_build_systems_expect() {
    let sandbox = install("a b");
    let prefix = sandbox.path("a b").display().to_string();
    let compile = format!(r#"-I"{prefix}/include""#);
    let link = format!(r#"-L"{prefix}/lib" -Wl,"-rpath,{prefix}/lib" -lmpi_abi"#);
    for (line, expected) in [
        ("mpicc -show", format!("cc {compile} {link}")),
        ("mpicxx --showme", format!("c++ {compile} {link}")),
        ("mpicc -show -c x.c", format!("cc {compile} -c x.c")),
        ("mpicc -compile-info", format!("cc {compile}")),
        ("mpicc -link_info", format!("cc {compile} {link}")),
        ("mpicc -showme:compile", compile.clone()),
        ("mpicc --showme:link", link.clone()),
        ("mpicc -showme:libs", "mpi_abi".into()),
        ("IRONRAIL_CXX='ccache clang++' IRONRAIL_STATS=bad mpicxx -showme:command", "ccache clang++".into()),
    ] {
        assert_eq!(sandbox.run(line).output(), expected + "\n", "{line}");
    }
}

#[test]
fn link_flags_are_left_out_when_nothing_is_linked() {
    let sandbox = install("tree");
    for (arguments, links) in [("x.c", true), ("-c x.c", false), ("-E x.c", false), ("-S x.c", false), ("-v", false)] {
        let outcome = sandbox.run(&format!("IRONRAIL_CC=echo mpicc {arguments}"));
        assert_eq!(outcome.output().contains("-lmpi_abi"), links, "{arguments}");
    }
}

#[test]
fn mistakes_are_explained() {
    let sandbox = install("tree");
    sandbox.run("IRONRAIL_CC=absent-cc mpicc x.c").says_once(127, &["absent-cc", "IRONRAIL_CC"]);
    sandbox.run("IRONRAIL_CXX=mpicxx mpicxx x.cc").says_once(2, &["again", "IRONRAIL_CXX"]);
    sandbox.run("mpicc -showme:everything").says_once(2, &["-showme:everything", "compile"]);
    sandbox.run("rm tree/include/mpi.h; mpicc x.c").says_once(1, &["mpi.h", "make install"]);
}
