//! Files as people save them, and files that are not what they should be, for each of the command's readers.

use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::common::pipewright;

/// A kind of file: a good one, and the arguments that read it.
struct Reader {
    args: &'static [&'static str],
    /// Each `NOTE` stands in a comment.
    good: &'static str,
}

const LINEAR: Reader = Reader {
    args: &["schedule", "--target", "c674x", "--pressure", "none", "--pipeline", "off"],
    good: "\
sum:    .cproc  p, n            ; NOTE
        .reg    x, total
        ZERO    total
loop:   LDW     *p++, x         ; NOTE
        ADD     total, x, total
        SUB     n, 1, n
  [n]   B       loop
        .return total
        .endproc
",
};

const ARM: Reader = Reader {
    args: &["schedule", "--target", "cortex-a8", "--pressure", "none"],
    good: "\
        .syntax unified         @ NOTE
        .global sum
sum:    mov     r2, #0
1:      ldr     r3, [r0], #4    @ NOTE
        add     r2, r2, r3
        subs    r1, r1, #1
        bne     1b
        mov     r0, r2
        bx      lr
",
};

const GENERIC: Reader = Reader {
    args: &["schedule", "--target", concat!(env!("CARGO_MANIFEST_DIR"), "/../targets/examples/rv32im.mdl")],
    good: "\
        .globl  sum             # NOTE
sum:    li      a2, 0
        lw      a3, 0(a0)       # NOTE
        add     a0, a2, a3
        ret
",
};

const DESCRIPTION: Reader = Reader {
    args: &["check"],
    good: "\
cpu toy {                       // NOTE
        unit    alu, divider;
        class   add { use alu; }
        class   div { use alu + divider*8;  latency 8; } // NOTE
}
",
};

const PORT: Reader = Reader {
    args: &["import-gcc"],
    good: "\
(define_insn_reservation \"div\" 8
        (eq_attr \"type\" \"div\")  ; NOTE
        \"alu, divider*8\")
(define_cpu_unit \"alu, divider\")
",
};

const READERS: [Reader; 5] = [LINEAR, ARM, GENERIC, DESCRIPTION, PORT];

impl Reader {
    fn command(&self, folder: &Path, bytes: impl AsRef<[u8]>) -> Command {
        fs::write(folder.join("input"), bytes).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_pipewright"));
        command.args(self.args).arg("input").current_dir(folder).env("NO_COLOR", "1");
        command
    }

    fn run(&self, bytes: impl AsRef<[u8]>) -> Output {
        self.command(tempfile::tempdir().unwrap().path(), bytes).output().unwrap()
    }

    /// The words of each line of the result. Assembly keeps the spacing of the lines that it passes through.
    fn result(&self, bytes: impl AsRef<[u8]>) -> Vec<Vec<Vec<u8>>> {
        let output = self.run(bytes);
        assert!(output.status.success(), "{:?}: {}", self.args, output.stderr.escape_ascii());
        let words = |line: &[u8]| {
            line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).map(Vec::from).collect::<Vec<_>>()
        };
        output.stdout.split(|&byte| byte == b'\n').map(words).collect()
    }

    #[track_caller]
    fn refuses(&self, bytes: impl AsRef<[u8]>, cause: &str) {
        let output = self.run(bytes);
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &[][..]), "{:?}: {said}", self.args);
        assert!(said.contains("input") && said.contains(cause), "{:?} does not say `{cause}`: {said}", self.args);
    }
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    for reader @ Reader { good, .. } in &READERS {
        let clean = reader.result(good);
        for saved in [
            good.replace('\n', "\r\n"),
            format!("\u{feff}{good}"),
            good.replace("    ", "\t"),
            good.replace('\n', " \t \n"),
            good.trim_end().to_owned(),
            format!("\u{feff}{}", good.trim_end().replace('\n', " \r\n")),
        ] {
            assert_eq!(reader.result(&saved), clean, "{saved:?}");
        }
    }
}

#[test]
fn odd_bytes_in_a_comment_survive_and_change_nothing() {
    // Latin-1, half a UTF-8 sequence, and what would be a space and a line end if it were read as Latin-1.
    const ODD: &[u8] = b"\xb5s\xff\xc3\xa0\x85\xe2\x80";
    for reader in &READERS {
        let odd = reader.good.split("NOTE").map(str::as_bytes).collect::<Vec<_>>().join(ODD);
        let mut expected = reader.result(reader.good);
        expected.iter_mut().flatten().filter(|word| *word == b"NOTE").for_each(|word| *word = ODD.to_vec());
        assert_eq!(reader.result(odd), expected, "{:?}", reader.args);
    }
}

#[test]
fn a_nul_may_stand_in_a_comment_and_nowhere_else() {
    for reader in [LINEAR, ARM, GENERIC, DESCRIPTION] {
        let mut result = reader.result(reader.good.replace("NOTE", "NOTE\0"));
        result.iter_mut().flatten().for_each(|word| word.retain(|&byte| byte != 0));
        assert_eq!(result, reader.result(reader.good), "{:?}", reader.args);
        reader.refuses(reader.good.replacen("\n        ", "\n    \0   ", 1), "binary");
    }
    ARM.result(format!("/*\n\0\n*/\n{}", ARM.good));
}

#[test]
fn a_character_that_only_looks_blank_is_named_in_gnu_assembly_and_harmless_elsewhere() {
    for blank in ['\u{a0}', '\u{2003}', '\u{202f}', '\u{3000}', '\u{200b}', '\u{feff}'] {
        for reader in [ARM, GENERIC] {
            let pasted =
                reader.good.replacen(", a", &format!(",{blank}a"), 1).replacen(", 1", &format!(",{blank}1"), 1);
            let pasted = pasted.replacen(", #0", &format!(",{blank}#0"), 1);
            reader.refuses(&pasted, &format!("U+{:04X}", u32::from(blank)));
            reader
                .refuses(&pasted, &format!(":{}:", pasted.lines().position(|line| line.contains(blank)).unwrap() + 1));
        }
        let pasted = DESCRIPTION.good.replace(' ', &format!(" {blank}"));
        assert_eq!(DESCRIPTION.result(pasted), DESCRIPTION.result(DESCRIPTION.good));
        assert_eq!(LINEAR.result(LINEAR.good.replace(", ", &format!(", {blank}"))), LINEAR.result(LINEAR.good));
    }
    ARM.refuses([b"\xa0", ARM.good.as_bytes()].concat(), "no-break space");
    // In UTF-8 the second byte of this letter is that of a no-break space in Latin-1.
    ARM.result(format!("{}voil\u{e0}: .ascii \"\u{a0}\"\n", ARM.good));
}

#[test]
fn what_is_no_text_is_named() {
    for reader in &READERS {
        for empty in ["", "\u{feff} \r\n\r\n"] {
            reader.refuses(empty, "empty");
        }
        reader.refuses(b"\x7fELF\x01\x01\x01\0\0\0\0\0\0\0\0\0\x01\0\x28\0", "binary");
        for (mark, order) in
            [("\u{feff}", u16::to_le_bytes as fn(_) -> _), ("\u{feff}", u16::to_be_bytes), ("", u16::to_le_bytes)]
        {
            reader
                .refuses(format!("{mark}{}", reader.good).encode_utf16().flat_map(order).collect::<Vec<_>>(), "UTF-16");
        }
    }
}

#[test]
fn a_file_that_is_cut_off_is_named() {
    let cases = [
        (LINEAR, ["LDW     *p", "B       lo", "total\n        .end"], "cut"),
        (ARM, ["ldr     r3, [r0", "subs    r1, r1,", "mov     r0, r2\n"], "cut"),
        (DESCRIPTION, ["unit    al", "divider*", "latency 8; }"], "never closed"),
        (PORT, ["\"div\" 8", "(eq_attr \"ty", "\"alu, divider\""], "never closed"),
    ];
    for (reader, ends, cause) in cases {
        for end in ends {
            reader.refuses(&reader.good[..reader.good.find(end).unwrap() + end.len()], cause);
        }
    }
}

#[test]
fn a_file_of_another_kind_is_named() {
    const X86: &str = "\t.globl sum\nsum:\n\tmovl (%rdi), %eax\n\taddl 4(%rdi), %eax\n\tret\n";
    LINEAR.refuses(ARM.good, "this is assembly for ARM");
    LINEAR.refuses(X86, "`c674x` has no `movl` instruction");
    ARM.refuses(LINEAR.good, "is TI assembly");
    ARM.refuses(X86, "this is not ARMv7 assembly");
    DESCRIPTION.refuses(ARM.good, "expected `cpu`, `isa` or `import`");
    DESCRIPTION.refuses(PORT.good, "import-gcc");
    PORT.refuses(DESCRIPTION.good, "as in a GCC machine description");
}

#[test]
fn a_failed_run_leaves_the_output_as_it_was_even_if_that_is_the_input() {
    for reader in [LINEAR, ARM, PORT] {
        let (folder, cut) = (tempfile::tempdir().unwrap(), &reader.good[..reader.good.rfind(',').unwrap() + 1]);
        fs::write(folder.path().join("old"), "old").unwrap();
        for output in ["old", "input", "new"] {
            let status = reader.command(folder.path(), cut).args(["-o", output]).output().unwrap().status;
            assert_eq!(status.code(), Some(1));
        }
        let files = ["old", "input"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
        assert_eq!((files, fs::read_dir(folder.path()).unwrap().count()), (["old", cut].map(String::from), 2));
    }
}

#[test]
fn a_closed_pipe_changes_no_exit_status() {
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    for reader in &READERS {
        for (input, status) in [(reader.good, 0), ("", 1)] {
            let folder = tempfile::tempdir().unwrap();
            let outcome = reader.command(folder.path(), input).stdout(closed()).stderr(closed()).status();
            assert_eq!(outcome.unwrap().code(), Some(status), "{:?}", reader.args);
        }
    }
}

#[test]
fn a_folder_or_a_missing_file_is_named() {
    for reader in &READERS {
        for path in ["src", "missing.mdl"] {
            let (status, _, said) = pipewright(&[reader.args, &[path]].concat(), "");
            assert!(status != 0 && said.contains("error") && said.contains(path), "{said}");
        }
    }
}
