@ The part of twins.c that C cannot say, and the functions that generated programs call.
	.syntax unified
	.fpu neon
	.arm
	.section .note.GNU-stack, "", %progbits
	.text

	.macro function name
	.global \name
	.type \name, %function
\name:
	.endm

@ Calls r0 with the registers at r1, and stores them back there. In place of ip and the flags, it stores sp.
function judge_call
	push	{r4-r12, lr}
	vpush	{d8-d15}
	ldr	r2, =saved
	stm	r2, {r1, sp}
	mov	lr, r0
	vldm	r1!, {d0-d15}
	vldm	r1!, {d16-d31}
	add	r2, r1, #13 * 4
	ldm	r2, {r3-r7}
	push	{r4-r7}
	msr	APSR_nzcvqg, r3
	mov	r3, #0
	vmsr	fpscr, r3
	clrex
	ldm	r1, {r0-r12}
	blx	lr
	ldr	lr, =saved
	ldm	lr, {r2, r3}
	vstm	r2!, {d0-d15}
	add	r2, r2, #16 * 8
	mov	r12, sp
	mov	lr, sp
	stm	r2, {r0-r12, lr}
	mov	sp, r3
	vpop	{d8-d15}
	pop	{r4-r12, pc}

@ Adds r1 to the word at r0.
function judge_poke
	ldr	r2, [r0]
	add	r2, r2, r1
	str	r2, [r0]
	mov	r0, r2
	b	clobber

@ Takes a fifth argument.
function judge_fifth
	ldr	r1, [sp]

@ Mixes its arguments, with the alignment of sp, into its result and a global variable.
function judge_mix
	add	r0, r1, r0, ror #3
	add	r0, r2, r0, ror #3
	vmov	r1, r2, d1
	eor	r0, r0, r1
	and	r1, sp, #7
	add	r0, r0, r1
	ldr	r1, =judge_global
	str	r0, [r1]
clobber:
	rsbs	r1, r0, #1
	add	r2, r0, #2
	add	r3, r0, #3
	add	r12, r0, #12
	.irp quad, q0, q1, q2, q3, q8, q9, q10, q11, q12, q13, q14, q15
	vdup.32	\quad, r0
	.endr
	bx	lr

	.lcomm	saved, 8
