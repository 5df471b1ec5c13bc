@ Divided syntax, and the assembler's short ways to write operands. n >= 1.

	.arch	armv7-a
	.fpu	neon
	.text
	.equ	STEP, 4 * (1 + 1)
	shift = 3
ACC	.qn	q8
	.global	divided
divided: stmfd	sp!, {r4-r6, lr}
	ldr	r6, =0x12345678 ; vmov.i32 ACC, #1
1:	ldmia	r1, {r3, r4}	/* two words */
	add	r1, #STEP
	cmp	r3, r4
	ldrhsb	r5, [r1, #-1]
	ldrlosh	r5, [r1, #-STEP]
	addges	r3, r3, r4, asl #shift
	eormi	r3, r6	// only if the sum is negative
	and	r4, #'@' | 0x0f
	umulleqs r4, lr, r3, r5
	vdup.32	q9, r3
	vadd.u32 ACC, q9
	vbic.i32 q9, q9, #0xff
	veor.u8	ACC, ACC, q9
	vst1.u32 {ACC}, [r0]!
	strd	r4, [r0], #8
	.set	shift, 5
	mov	r5, r5, lsl #shift
	stmia	r0!, {r3, r5}
	subs	r2, #1
	bgt	1b
	ldmfd	sp!, {r4-r6, pc}
	.ltorg
