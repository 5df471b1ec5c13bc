@ Only s31 is read after the conditional load of d15, and a conditional vpop lies before it.
	.syntax unified
	.arch armv7-a
	.arch_extension mp
	.fpu neon-fp16
	.text
	.arm
	.global half_merged; .type half_merged, %function; .align 2
half_merged:
	tst r2, #7
	bxeq lr
	push {r4, r5, r6, r7, r8, r9, r10, r11, lr}
	vpush {d8, d9, d10, d11, d12, d13, d14, d15}
	sub sp, sp, #52
	mov fp, sp
	mov r9, r0
	mov r5, r1
	ldr r10, [sp, #152]
	ldr r0, [r9, #0]
	ldr r1, [r9, #4]
	ldr r4, [r9, #16]
	ldr r6, [r9, #20]
	ldr r8, [r9, #24]
	ldr r12, [r9, #28]
	ldr lr, [r9, #32]
	ldr r7, [r9, #36]
	str r0, [fp, #0]
	str r12, [fp, #4]
	str r4, [fp, #8]
	str r1, [fp, #12]
	vstr d14, [fp, #16]
	vstr d14, [fp, #24]
	vstr s30, [fp, #32]
	vstr s1, [fp, #36]
	vstr s31, [fp, #40]
	vstr s28, [fp, #44]
	mov r2, r9
	str r9, [r2], #8
	ldr r2, [r2]
	adds r4, r6, r7, lsl #9
	cmp r4, r8, ror #5
	bfile r8, r2, #5, #9
	and r7, lr, #3
	1:
	cmp r8, r7, ror r8
	cmn r4, r6
	stmfa r10, {r0, r2, r3, r4, r6, r8, r12, lr}
	vmov r3, s0
	and lr, r3, #16
	pld [r5, lr]
	smlabt r12, r4, r6, r8
	sub r7, r7, #1
	cmn r7, #1
	bne 1b
	bls .Lhalf_merged4
	and lr, r12, #16
	pli [r5, lr]
	muls lr, r7, r7
	mov r0, lr
	addpl sp, sp, #52
	vpoppl {d8, d9, d10, d11, d12, d13, d14, d15}
	poppl {r4, r5, r6, r7, r8, r9, r10, r11, pc}
	smmul r2, r7, r3
	smlabt r3, r2, r2, r2
	.Lhalf_merged4:
	and r7, r12, #3
	b .Lhalf_merged7
.Lhalf_merged6:
	.Lhalf_merged7:
	cmn r7, r9, ror r7
	subs r7, #1
	bge .Lhalf_merged6
	cmp r8, r1, ror #5
	mlasls r0, r7, r7, r7
	.Lhalf_merged5:
	add r6, r9, #12
	ldr r4, [r6, #4]
	lsls lr, r6, r6
	str lr, [fp, #0]
	vcvt.f32.s32 s1, s1, #13
	cmp r4, r3, ror #5
	mlascs r1, r0, r0, r0
	movscs r2, #6
	movcc r6, r1, lsr #24
	vcvt.f32.u32 s0, s1
	and r7, r6, #3
	.Lhalf_merged9: subs r7, r7, #1
	and r4, r2, r2
	and r12, r4, #16
	ldr r2, [r10], r12, lsl #2
	strlt r2, [fp, #4]
	ldrd r0, r1, .Lhalf_merged12
	b .Lhalf_merged13
	.align 3
.Lhalf_merged12: .word 0x160953f8, 0x1c2fe60d
.Lhalf_merged13:
	and r6, r0, #16
	strhpl r1, [r10], r6
	mlami lr, r6, r3, r5
	vldrlt d15, [r5, #-4]
	smulttge r0, lr, r1
	vaddlt.f32 s3, s30, s0
	pkhbtlt r12, r0, r0, lsl #3
	bpl .Lhalf_merged9
	ssat r3, #13, r2, lsl #11
	vmov.f32 s30, s31
	vcvtb.f16.f32 s30, s30
	and r0, r3, #16
	strh r7, [r5], -r0
	ssatne lr, #14, r12
	vmovne.f64 d14, d1
	stmedeq r5, {r1, r2}
	and r4, lr, #16
	ldrne r1, [r10], r4, lsl #2
	adr r2, .Lhalf_merged14
	ldr r2, [r2, #4]
	add r1, r10, #16
	str r1, [r1, #4]
	and r7, r1, #3
	.Lhalf_merged16:
	cmp r2, r8, ror #5
	bge .Lhalf_merged18
	vstr d15, [fp, #24]
	subs r7, #1
	bcs .Lhalf_merged16
.Lhalf_merged18:
	b .Lhalf_merged15
	.align 3
.Lhalf_merged14: .word 0xaba81635, 0xb9569fad
.Lhalf_merged15:
	vcvt.f64.f32 d0, s30
	add r0, r5, r0, ror #7
	add r0, r7, r0, ror #7
	add r0, r9, r0, ror #7
	add r0, r10, r0, ror #7
	vmov r2, r3, d0
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	vmov r2, r3, d14
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	add sp, sp, #52
	vpop {d8, d9, d10, d11, d12, d13, d14, d15}
	pop {r4, r5, r6, r7, r8, r9, r10, r11, lr}
	bx lr
	.ltorg
	.size half_merged, .-half_merged
