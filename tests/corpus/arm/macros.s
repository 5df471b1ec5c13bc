@ Every kind of expansion that Pipewright does. The file and its expansion have to give the same object.
	.syntax unified
	.equ	WIDE, 1
count = 0
.macro	pair op, to:req, from=r1, rest:vararg
	\op	\to, \from, \rest
.endm
.macro	spaced a b c
	add	\a, \b, #\c
.endm
.macro	Lanes type, first, second
	vadd.\type	d\first, d\second, d\second
	vadd.\type	q\()\first, q1, q2
.endm
.macro	skip
	b	.Lover\@ ; mov r0, #\@
.Lover\@:
.endm
.macro	down n
  .if \n == 0
	.exitm
  .elseif \n & 1
	add	r0, r0, #\n
  .else
	sub	r0, r0, #\n
  .endif
	down	"(\n-1)"
.endm
.macro	maker name, amount
  .macro \name reg
	add	\reg, \reg, #\amount
  .endm
.endm
.macro	optional reg, shift
  .ifb \shift
	mov	\reg, \reg
  .else
    .ifc \shift, left
	lsl	\reg, \reg, #1
    .endif
    .ifnc \shift, left
	lsr	\reg, \reg, #1
    .endif
  .endif
.endm

	.text
	.global	f
f:	pair	add, r0, , r2, lsl #2
	pair	eor, from=r3, to=r2, rest=r0
	spaced	r0 r1 1 + 2
here:	LANES	i16, 4, 5
	skip
	skip
	down	3
	maker	bump, 4
	bump	r2
	.purgem	bump
	maker	bump, 8
	bump	r2
	optional r0
	optional r1, left
	optional r2 right
	.rept	WIDE + 2
	add	r0, r0, #count
count = count + 1
	.endr
	.irp	reg, r1, r2 r3
	.irpc	bit, 123
	orr	\reg, \reg, #1 << \bit
	.endr
	.endr
	.ifdef	here
	.ifndef	nowhere
	.ifgt	count - 2
	mov	r3, #'a'
	.endif
	.endif
	.endif

	.altmacro
.macro	load kind, number
	local	again
again:	vld1.&kind	{d&number}, [r0]!
	subs	r1, r1, #number
	bne	again
.endm
.macro	twice number, text
	load	32, %(number + 1)
	vmov	&text
.endm
	load	8, 1
	twice	2, <d0, d1>
	.noaltmacro
	bx	lr
